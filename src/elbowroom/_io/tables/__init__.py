"""Tables: CSV and its relatives, xlsx and Parquet."""
