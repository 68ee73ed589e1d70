"""What all operators share: arrays, layouts, checks, validity, configuration, and the table of operators."""
