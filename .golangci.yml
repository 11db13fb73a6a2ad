version: "2"
run:
  build-tags: [system]
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  exclusions:
    # Closing a file that was only read, and printing a message.
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
