package cluster

import (
	"testing"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
)

// A Runtime is a release of containerd.
type Runtime struct {
	Name string
	// CNIVersion is the newest that the runtime speaks.
	CNIVersion string

	toolset string // of scripts/install-tools, or empty for the system's containerd
}

var (
	// Containerd1 is the system's containerd, 1.6 on Debian 12.
	Containerd1 = Runtime{Name: "containerd1", CNIVersion: "1.0.0"}
	// Containerd2 is the release pinned in tools/containerd. It calls STATUS.
	Containerd2 = Runtime{Name: "containerd2", CNIVersion: "1.1.0", toolset: "containerd2"}
)

// ForEachRuntime runs test as a subtest for each runtime in turn.
func ForEachRuntime(t *testing.T, test func(*testing.T, Runtime)) {
	t.Helper()
	for _, runtime := range []Runtime{Containerd1, Containerd2} {
		t.Run(runtime.Name, func(t *testing.T) { test(t, runtime) })
	}
}

// containerd returns the daemon's path. Its shim and ctr lie beside it.
func (r Runtime) containerd(t testing.TB) string {
	t.Helper()
	if r.toolset == "" {
		return binaries.Installed(t, "containerd")
	}
	return binaries.Pinned(t, r.toolset, "containerd")
}
