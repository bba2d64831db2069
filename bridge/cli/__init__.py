"""The commands of the library, a module for each."""
