"""The path of an event: encoded once, judged by each stage, held back if need be, and saved."""
