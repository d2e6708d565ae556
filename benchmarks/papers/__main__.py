from benchmarks.papers.study import main

main()
