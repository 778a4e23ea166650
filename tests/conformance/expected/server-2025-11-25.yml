# docs/compatibility.md gives the reasons.
server:
  - logging-set-level
  - tools-call-with-logging
  - tools-call-sampling
