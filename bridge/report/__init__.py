"""Reports: JSON, PDF and DICOM objects, and the charts and typesetting that they share."""
