"""Reading and writing trees: the dialects, and the forms for other tools."""
