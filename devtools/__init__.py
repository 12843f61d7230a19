"""What tests, benchmarks and `make` need around the product. None of it is shipped."""
