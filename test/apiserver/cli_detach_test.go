//go:build e2e

package apiserver_test

import (
	"strings"
	"testing"

	"github.com/ippool-ipam/ippool-ipam/internal/report/release"
)

// wantOutput runs a command that must exit with a status, and print or complain of something.
func (o operator) wantOutput(t *testing.T, status int, mention string, args ...string) {
	t.Helper()
	stdout, stderr, got := o.run("", args...)
	if out := string(stdout) + stderr; got != status || !strings.Contains(out, mention) {
		t.Errorf("%q: got status %d, want %d and %q in:\n%s", args, got, status, mention, out)
	}
}

func TestCLIReleasesARetainedAddressFromAnywhere(t *testing.T) {
	s := newTestbed(t, keepsForAnHour+nodeManifest("a", ""))
	a := s.node(t, "a")
	s.storeRetained(t, attachedOn(a, "db-0", "10.60.0.2"), attachedOn(a, "db-0", "fd00:60::2"), attachedOn(a, "db-1", "10.60.0.3"))
	laptop := newOperator(t, s.AdminKubeconfig(t))

	laptop.wantOutput(t, 1, `attached to pod "default/db-0" on node "a", which may still run it`, "release", "10.60.0.2")
	laptop.wantOutput(t, 1, "add --force", "release", "10.60.0.2", "--forget")
	laptop.wantOutput(t, 1, "not to the one you named", "release", "10.60.0.2", "--force", "--container=sandbox-of-db-1")
	laptop.wantOutput(t, 1, "not on the one you named", "release", "10.60.0.2", "--force", "--network=storage")
	laptop.wantOutput(t, 1, "no pool with retain has given 10.60.0.9", "release", "10.60.0.9", "--force")
	laptop.wantOutput(t, 0, "two pods will have its address", "release", "10.60.0.2", "--force", "--dry-run")
	must(t, s.haveRetainedStates(t, "db-0 on a", "db-0 on a", "db-1 on a"))

	if got := reportOf[release.Report](t, laptop, 0, "", "release", "fd00:60::2", "--force"); len(got.Detached) != 2 || got.Freed == nil {
		t.Errorf("got %+v, want both families detached, and an empty list of leases", got)
	}
	// A second run must not cost the pod its address.
	laptop.wantOutput(t, 1, "attached to no node", "release", "fd00:60::2", "--force")
	must(t, s.haveRetainedStates(t, "db-0 1h", "db-0 1h", "db-1 on a"))

	laptop.wantOutput(t, 0, "Freed fd00:60::2, which pod default/db-0 held", "release", "10.60.0.2", "--forget")
	must(t, s.haveRetainedStates(t, "db-1 on a"))

	setFinalizers := func(list string) {
		s.Kubectl.Run(t, "patch", "ipblock", "10-60-0-3-32", "--type=merge", "-p", `{"metadata": {"finalizers": `+list+`}}`)
	}
	setFinalizers(`["example.com/keep"]`)
	laptop.wantOutput(t, 1, "10.60.0.3 is not free yet", "release", "10.60.0.3", "--force", "--forget")
	setFinalizers("null")
}
