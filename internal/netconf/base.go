package netconf

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
	"github.com/ippool-ipam/ippool-ipam/internal/liveness"
)

const defaultDataDir = "/var/lib/cni/networks"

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

// ParseBase reads what it can and takes defaults for the rest: a lease must be
// releasable however its network's configuration was broken since. The caller
// must have checked the network's name, as skel does.
func ParseBase(data []byte) Base {
	var conf struct {
		Name string `json:"name"`
		// Raw as in Parse: a map would merge two ipam objects, of which ADD saw the last.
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
	b.LogFile = cmp.Or(b.LogFile, filepath.Join(ledger.NodeDir(b.DataDir), "ippool-ipam.log"))
}

// Ledger returns the network's view of the node's leases.
func (b Base) Ledger(host *liveness.Host, log *slog.Logger) ledger.Ledger {
	return ledger.Ledger{DataDir: b.DataDir, Network: b.Name, Shared: b.Shared, Reclaim: b.Reclaim, Host: host, Log: log}
}
