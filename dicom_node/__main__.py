"""`python -m dicom_node` is the `ntcp-bridge` command."""

from dicom_node.cli import main

if __name__ == "__main__":
    main(prog_name="ntcp-bridge")
