package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// API is the API server as a Source. It loads the kubeconfig once, and only
// if the cache will not do, so it suits one call rather than a long life.
type API struct {
	conf  *netconf.Config
	now   func() alloc.Instant
	log   *slog.Logger
	cache cache

	kubeconfig func() (*rest.Config, error)
	// Client returns a client with the network's credentials.
	Client func() (*kube.Client, error)
}

// NewAPI returns the source of a network that has a kubeconfig.
func NewAPI(conf *netconf.Config, now func() alloc.Instant, log *slog.Logger) *API {
	a := &API{conf: conf, now: now, log: log, cache: cacheOf(conf)}
	a.kubeconfig = sync.OnceValues(func() (*rest.Config, error) { return kube.LoadKubeconfig(conf.Kubeconfig) })
	a.Client = sync.OnceValues(func() (*kube.Client, error) {
		config, err := a.kubeconfig()
		if err != nil {
			return nil, err
		}
		return kube.NewClient(config)
	})
	return a
}

// Cached implements Source.
func (a *API) Cached() Record { return a.cache.read() }

// Fetch implements Source.
func (a *API) Fetch(ctx context.Context) (Snapshot, error) { return a.fetch(ctx, false) }

func (a *API) fetch(ctx context.Context, patient bool) (_ Snapshot, err error) {
	defer func() { err = a.asRevocation(err) }()
	taken := a.now()
	client, err := a.Client()
	if err != nil {
		return Snapshot{}, err
	}
	if patient {
		client = client.Patient()
	}
	wanted := findName(a.conf.NodeName, a.kubeconfig)
	node, err := client.Node(ctx, wanted.name)
	if err != nil {
		return Snapshot{}, a.blameName(wanted, err)
	}
	pools, err := client.Pools(ctx, kube.CCE{Namespace: a.conf.CCENamespace, NodeMaskSize: a.conf.CCENodeMaskSize})
	if err != nil {
		return Snapshot{}, err
	}
	var blocks []cluster.Block
	last, known := a.Cached().Snapshot, true
	switch {
	case slices.ContainsFunc(pools, cluster.HasBlocks) || a.mayHoldBlocks(last):
		if blocks, err = client.NodeBlocks(ctx, node.Name); err != nil {
			return Snapshot{}, err
		}
	case last == nil || !last.BlocksKnown || last.Taken.Boot != taken.Boot:
		// The node may have blocks of a deleted pool and no record of them: after a wipe,
		// or if another data directory had them before a reboot. No new pod needs them,
		// so after a failure the next refresh just asks again.
		blocks, err = client.NodeBlocks(ctx, node.Name)
		known = err == nil || kube.HasStatus(err, http.StatusForbidden)
	}
	snapshot := NewSnapshot(node, pools, blocks, taken)
	snapshot.BlocksKnown = known
	return a.withHostList(ctx, snapshot, 2*hostListPeriod)
}

// BlocksPath returns the file in which a node records its extra blocks.
func BlocksPath(dataDir string) string { return filepath.Join(netconf.NodeDir(dataDir), "blocks") }

// mayHoldBlocks covers blocks that have outlived their pool.
func (a *API) mayHoldBlocks(last *Snapshot) bool {
	if _, err := os.Stat(BlocksPath(a.conf.DataDir)); err == nil {
		return true
	}
	return last != nil && len(last.Blocks) > 0
}

// Fingerprint changes whenever what is asked for, or the credential, does.
func (a *API) Fingerprint() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", a.cache.file.Path, a.credential()))
	return hex.EncodeToString(sum[:8])
}

// CanServe reports whether the cache has a snapshot that Read may return.
func (a *API) CanServe() bool {
	return a.Cached().Fallback(a.now(), max(a.conf.MaxStale, a.conf.ResyncPeriod)) != nil
}

func (a *API) credential() string {
	config, err := a.kubeconfig()
	if err != nil {
		return ""
	}
	return kube.Fingerprint(config)
}
