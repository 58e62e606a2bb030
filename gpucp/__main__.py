from gpucp.cli import run

run()
