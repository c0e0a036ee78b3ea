version: "2"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sideband-perf/sideband]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - godox
    - nolintlint
    - reassign
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      errorf: false # %v keeps a cause out of the API on purpose
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print|println)$
          msg: below the commands, return a value or call an injected function
        - pattern: ^(panic|os\.Exit)$
          msg: below the commands, return an error
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The import table of docs/architecture.md.
      rules:
        record:
          files: ["**/record/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/sideband-perf/sideband/internal/wire
        pmu:
          files: ["**/pmu/*.go", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/perf$, desc: pmu only turns names into attrs }
            - { pkg: github.com/sideband-perf/sideband/perf/, desc: pmu only turns names into attrs }
            - { pkg: github.com/sideband-perf/sideband/perfdata, desc: pmu only turns names into attrs }
            - { pkg: github.com/sideband-perf/sideband/bpf, desc: pmu only turns names into attrs }
        perf:
          files: ["**/perf/*.go", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/perfdata, desc: perf knows only records and system calls }
            - { pkg: github.com/sideband-perf/sideband/pmu, desc: perf knows only records and system calls }
            - { pkg: github.com/sideband-perf/sideband/bpf, desc: perf knows only records and system calls }
            - { pkg: github.com/cilium/ebpf, desc: perf knows only records and system calls }
        perfdata:
          files: ["**/perfdata/*.go", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/perf$, desc: perfdata builds on any system }
            - { pkg: github.com/sideband-perf/sideband/perf/, desc: perfdata builds on any system }
            - { pkg: github.com/sideband-perf/sideband/pmu, desc: perfdata builds on any system }
            - { pkg: github.com/sideband-perf/sideband/bpf, desc: perfdata builds on any system }
            - { pkg: github.com/sideband-perf/sideband/internal/sys, desc: perfdata builds on any system }
        bpf:
          files: ["**/bpf/*.go", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/perfdata, desc: bpf knows no file format }
        public:
          files: ["**/pmu/*.go", "**/perf/*.go", "**/perfdata/*.go", "**/bpf/*.go", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/internal/view, desc: these packages use only small helpers }
            - { pkg: github.com/sideband-perf/sideband/internal/replay, desc: these packages use only small helpers }
            - { pkg: github.com/sideband-perf/sideband/internal/capture, desc: these packages use only small helpers }
            - { pkg: github.com/sideband-perf/sideband/internal/analysis, desc: these packages use only small helpers }
        symbol:
          files: ["**/internal/symbol/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/sideband-perf/sideband/internal/symbol
            - github.com/sideband-perf/sideband/internal/replay/machine
            - github.com/sideband-perf/sideband/internal/sys
            - github.com/sideband-perf/sideband/internal/text
            - github.com/sideband-perf/sideband/internal/wire
            - github.com/sideband-perf/sideband/internal/parallel
            - github.com/sideband-perf/sideband/internal/sorting
          deny:
            - { pkg: github.com/sideband-perf/sideband/internal, desc: binaries are read below the engine }
        replay:
          files: ["**/internal/replay/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/sideband-perf/sideband/internal/replay
            - github.com/sideband-perf/sideband/internal/symbol
            - github.com/sideband-perf/sideband/internal/host
            - github.com/sideband-perf/sideband/internal/grow
            - github.com/sideband-perf/sideband/internal/text
            - github.com/sideband-perf/sideband/internal/wire
            - github.com/sideband-perf/sideband/internal/parallel
          deny:
            - { pkg: github.com/sideband-perf/sideband/internal, desc: the engine knows nothing of its sinks }
        below-views:
          files: ["**/profile/*.go", "**/internal/capture/**", "**/internal/analysis/**", "**/internal/count/**", "**/internal/host/**", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/internal/view, desc: the model lives below the views }
            - { pkg: github.com/sideband-perf/sideband/internal/sink, desc: the model lives below the views }
        views:
          files: ["**/internal/view/**", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/perf$, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/perf/, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/bpf$, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/bpf/, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/internal/replay$, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/internal/replay/names, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/internal/replay/session, desc: views get finished values }
            - { pkg: github.com/sideband-perf/sideband/internal/capture$, desc: views get finished values }
        below-commands:
          files: ["$all", "!**/internal/command/**", "!**/cmd/**", "!**/tools/**", "!**/docs/examples/**", "!**/internal/test/**", "!$test"]
          deny:
            - { pkg: github.com/sideband-perf/sideband/internal/command, desc: only commands talk to the user }
            - { pkg: github.com/spf13/cobra, desc: only commands talk to the user }
            - { pkg: log$, desc: only commands talk to the user }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path: _test\.go$|^(cmd|tools|docs/examples|internal/(command|test/prog))/
