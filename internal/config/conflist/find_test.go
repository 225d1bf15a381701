package conflist

import (
	"os"
	"path/filepath"
	"testing"
)

func TestShadow(t *testing.T) {
	for first, want := range map[string]bool{
		`{"name": "pods", "type": "ptp", "ipam": {"type": "ippool-ipam"}}`:          false,
		`{"name": "pods", "type": "multus-shim"}`:                                   false,
		`{"name": "pods", "plugins": [{"type": "multus"}]}`:                         false,
		`{"name": "pods", "type": "ptp", "ipam": {"type": "host-local"}}`:           true,
		`{"name": "multus-default", "type": "ptp", "ipam": {"type": "host-local"}}`: true,
	} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "00-first.conf"), []byte(first), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, got := Shadow(dir); got != want {
			t.Errorf("%s: got %t, want %t", first, got, want)
		}
	}
}
