package netconf

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

const defaultDataDir = "/var/lib/cni/networks"

// RunDir has what all of a node's data directories share. It lasts until a
// reboot, as pods do, and so outlives a wipe of any of them.
const RunDir = "/run/ippool-ipam"

// Base is the part of a configuration that every verb needs.
type Base struct {
	Name     string
	DataDir  string
	Timeout  time.Duration
	Reclaim  bool
	LogFile  string
	LogLevel slog.Level
	// Shared says that the network is known to draw on Kubernetes.
	Shared bool
}

// NodeDir returns the directory of the store and of the node's other state.
// No network's name starts with an underscore.
func NodeDir(dataDir string) string { return filepath.Join(dataDir, "_node") }

// SameDir reports whether two paths are known to name one directory.
func SameDir(a, b string) bool {
	if filepath.Clean(a) == filepath.Clean(b) {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// ParseBase reads what it can and takes defaults for the rest: a lease must be
// releasable however its network's configuration was broken since. The caller
// must have checked the network's name, as skel does.
func ParseBase(data []byte) Base {
	var conf struct {
		Name string `json:"name"`
		// If ipam is given twice, a map would merge the two, but Parse uses only the last.
		IPAM json.RawMessage `json:"ipam"`
	}
	var ipam map[string]json.RawMessage
	_ = json.Unmarshal(data, &conf)
	_ = json.Unmarshal(conf.IPAM, &ipam)
	b := defaultBase(conf.Name)
	for _, k := range b.keys() {
		if raw := ipam[k.name]; !isAbsent(raw) {
			_ = k.decode(k.name, raw)
		}
	}
	for _, source := range []string{"kubeconfig", "manifests"} {
		var path string
		_ = text(&path)(source, ipam[source])
		b.Shared = b.Shared || path != ""
	}
	b.finish()
	return b
}

func defaultBase(name string) Base { return Base{Name: name, Timeout: 10 * time.Second, Reclaim: true} }

func (b *Base) keys() []key {
	return []key{
		{"dataDir", text(&b.DataDir)},
		{"timeout", duration(&b.Timeout, time.Millisecond)},
		{"reclaim", plain(&b.Reclaim)},
		{"logFile", text(&b.LogFile)},
		{"logLevel", oneOf(&b.LogLevel, map[string]slog.Level{
			"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
		})},
	}
}

func (b *Base) finish() {
	b.DataDir = cmp.Or(b.DataDir, defaultDataDir)
	b.LogFile = cmp.Or(b.LogFile, filepath.Join(NodeDir(b.DataDir), "ippool-ipam.log"))
}
