package blocks

import (
	"context"
	"log/slog"
	"os"

	"github.com/ippool-ipam/ippool-ipam/internal/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/filelock"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/ledger"
)

// A turn is a Keeper that has the node's blocks to itself. Its lock is not
// the allocation lock, which is never held across a request.
type turn struct {
	Keeper
	client *kube.Client
	lock   filelock.Lock
	state  State
}

func (k Keeper) begin(ctx context.Context) (*turn, error) {
	client, err := k.Client()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(ledger.NodeDir(k.Conf.DataDir), 0o700); err != nil {
		return nil, err
	}
	s := &turn{Keeper: k, client: client}
	if s.lock, err = filelock.Exclusive(ctx, stateFile(k.Conf.DataDir).Path+".lock"); err != nil {
		return nil, err
	}
	if s.state, err = ReadState(k.Conf.DataDir); err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

func (s *turn) end() { s.lock.Release() }

// record writes entries to the node's record.
func (s *turn) record(entries ...Entry) error {
	if len(entries) == 0 {
		return nil
	}
	for _, e := range entries {
		s.state.put(e)
	}
	return s.save()
}

func (s *turn) forget(e Entry) error {
	s.state.drop(e.CIDR)
	return s.save()
}

func (s *turn) save() error {
	s.state.Changed = s.Ledger.Host.Now()
	return stateFile(s.Conf.DataDir).Write(s.state)
}

func (s *turn) log(level slog.Level, message string, b cluster.Block, more ...slog.Attr) {
	attrs := append([]slog.Attr{slog.String("block", b.CIDR.String()), slog.String("pool", b.Pool)}, more...)
	s.Ledger.Log.LogAttrs(context.Background(), level, message, attrs...)
}
