package check

// Pages returns, for each check, the part of the manual that has its fixes.
func Pages() map[string]string {
	const noSidecar = "docs/troubleshooting.md#a-pod-has-no-sidecar-or-is-refused"
	return map[string]string{ //nolint:gosec // no password
		"admission":    noSidecar,
		"annotation":   "docs/reference.md#labels-and-annotations",
		"certificates": "docs/security.md#the-ca",
		"difference":   "docs/opt-in.md#what-changes-for-an-app",
		"grace":        "docs/drain.md#the-deadline",
		"install":      "docs/kubernetes.md#install",
		"limits":       "docs/opt-in.md#what-changes-for-an-app",
		"network":      "docs/platforms.md#load-balancing-at-the-socket",
		"no-sidecar":   noSidecar,
		"plaintext":    "docs/tls.md#before-you-turn-on-strict",
		"policy":       "docs/kubernetes.md#explicit-mode",
		"ports":        "docs/protocols.md#declaring-a-port",
		"rbac":         "docs/kubernetes.md#install",
		"readiness":    "docs/troubleshooting.md#requests-fail-during-a-rollout",
		"skipped":      noSidecar,
		"sleep":        "docs/opt-in.md#what-changes-for-an-app",
		"strict":       "docs/tls.md#strict-in-explicit-mode",
		"target-port":  "docs/kubernetes.md#explicit-mode",
		"uninstall":    "docs/upgrade.md#uninstall",
		"version":      "docs/kubernetes.md#install-on-kubernetes",
		"wait":         "docs/faults.md#callers-wait-for-a-pod",
		"webhook":      noSidecar,
		"workloads":    "docs/opt-in.md#opt-in",
	}
}
