"""The benchmark. `main` lists the sections; each yields named rows that are measured on demand."""
