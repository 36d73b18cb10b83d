from . import main

main(prog_name="stream-resample")
