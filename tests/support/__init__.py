"""What tests of more than one file share. tests/README.md lists the modules."""
