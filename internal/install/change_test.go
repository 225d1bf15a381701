package install

import (
	"os"
	"strings"
	"testing"
)

func TestAFileThatItsProviderRewritesMeanwhileIsKept(t *testing.T) {
	const name, newer = "10-own.conf", `{"name": "n", "type": "ptp", "mtu": 9000, "ipam": {"type": "host-local"}}`
	for command, prepare := range map[string]func(*job, Layout, target) error{
		"install": func(j *job, l Layout, old target) error {
			return j.writeNetwork(l, old, old.onDisk, record{name: {}})
		},
		"uninstall": func(j *job, l Layout, old target) error {
			return Uninstaller{Layout: l}.revertNetwork(t.Context(), j, name, old.base, nil)
		},
	} {
		l, j := installedNode(t, map[string]string{name: byHand}), &job{}
		old, err := l.readTarget(name, nil)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(l.conf(name), []byte(newer), confMode); err != nil {
			t.Fatal(err)
		}
		if err := prepare(j, l, old); err != nil {
			t.Fatal(err)
		}
		err = j.commit()
		if now, _ := os.ReadFile(l.conf(name)); err == nil || !strings.Contains(err.Error(), "another program") || len(j.Changes) > 0 || string(now) != newer {
			t.Errorf("%s: got %v, with %d changes and the file %s", command, err, len(j.Changes), now)
		}
	}
}
