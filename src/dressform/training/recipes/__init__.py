"""One subpackage for each training recipe, and the shipped recipe files."""
