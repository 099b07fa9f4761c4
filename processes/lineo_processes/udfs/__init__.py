"""What `run_udf` hands to a UDF, and what it makes of the answer. The back-end runs the code."""
