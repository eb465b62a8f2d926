from npusim.cli import main

main(prog_name="npusim")
