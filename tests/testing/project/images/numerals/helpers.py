NAME = "numerals"
