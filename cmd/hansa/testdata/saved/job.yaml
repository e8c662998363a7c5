# Café visits
inputs:
  - in.txt
output: out
mapper: builtin:words
reducer: builtin:sum
reducers: 10
deadline: 2h
budget: 1.5
