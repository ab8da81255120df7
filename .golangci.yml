version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, gosec, misspell, nilerr, noctx, revive, unconvert, unparam, usetesting]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gosec:
      # What errcheck covers; conversions of ports and counts; and running, reading or calling what the user names, which is our job.
      excludes: [G104, G107, G115, G204, G304, G702, G703, G704, G705, G706]
    staticcheck:
      dot-import-whitelist: [github.com/lameduck-mesh/lameduck/tests/harness]
    depguard:
      rules:
        filter:
          files: ["**/internal/filter/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/tetratelabs/proxy-wasm-go-sdk, github.com/lameduck-mesh/lameduck/internal/filter]
        below-both:
          files: ["**/internal/envoy/**", "**/internal/settings/**", "**/internal/wire/**", "!$test"]
          deny:
            - {pkg: github.com/lameduck-mesh/lameduck/internal/sidecar, desc: imports run one way}
            - {pkg: github.com/lameduck-mesh/lameduck/internal/controlplane, desc: imports run one way}
            - {pkg: k8s.io, desc: only the control plane and the command line link Kubernetes}
        sidecar:
          files: ["**/internal/sidecar/**", "**/internal/hook/**"]
          deny:
            - {pkg: github.com/lameduck-mesh/lameduck/internal/controlplane, desc: they share only the wire protocol}
            - {pkg: k8s.io, desc: only the control plane and the command line link Kubernetes}
        controlplane:
          files: ["**/internal/controlplane/**", "**/internal/cli/**"]
          deny:
            - {pkg: github.com/lameduck-mesh/lameduck/internal/sidecar, desc: they share only the wire protocol}
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test reads as its scenario when the harness's words need no prefix.
      - {path: _test\.go, linters: [revive], text: dot-imports}
      # Envoy calls what go:wasmexport names and hands it bare addresses, and the SDK chooses its methods' names.
      - {path: (filter/abi|bench/empty/main)\.go, linters: [unused]}
      - {path: filter/main\.go, linters: [unused], text: survive}
      - {path: filter/(abi|fault)\.go, linters: [gosec], text: G103}
      - {path: internal/filter/, linters: [revive], text: method (On|New)Http}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/lameduck-mesh/lameduck]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
