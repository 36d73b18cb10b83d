"""What a label and a field are, how events are encoded, and the containers that they come in."""
