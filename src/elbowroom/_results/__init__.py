"""What every result is made of: records, their saved form, and their figures."""
