"""What feeds the samplers: iterators, files, Kafka and the command line."""
