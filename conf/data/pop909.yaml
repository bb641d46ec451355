# POP909, downloaded or at --data. Songs 810 to 859 validate, and the last 50 are the test split.
name: pop909
