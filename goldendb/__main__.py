from goldendb.cli import main

main(prog_name="goldendb")
