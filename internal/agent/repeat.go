package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/fsutil/logfile"
	"github.com/ippool-ipam/ippool-ipam/internal/lease"
	"github.com/ippool-ipam/ippool-ipam/internal/printable"
)

// repeatInterval is how far the copy of the plugin's log may lag.
const repeatInterval = time.Second

var errOtherIPAM = errors.New("the node's network does not use the plugin")

// A repeater copies the plugin's log to the agent's output. Each agent begins
// at the log's oldest line, since the API server serves only the output of a
// pod's latest container.
type repeater struct {
	out      io.Writer
	file     string
	follower *logfile.Follower
	// announced is the last announcement.
	announced announcement
}

type announcement struct{ file, incomplete string }

func newRepeater(out io.Writer) *repeater {
	// The first release wrote invisible characters to the log as they came.
	return &repeater{out: printable.Writer(out), follower: logfile.Follow("")}
}

func (r *runner) repeatLog(context.Context) error {
	incomplete := r.repeater.copy(r.conf.Base)
	if r.held.Load() != nil {
		incomplete = errOtherIPAM
	}
	r.repeater.announce(incomplete)
	return nil
}

// copy passes on the log's new lines. Its error says why some changes to leases may be missing.
func (r *repeater) copy(conf netconf.Base) error {
	if r.file != conf.LogFile {
		r.close()
		r.file, r.follower = conf.LogFile, logfile.Follow(conf.LogFile)
	}
	if err := r.follower.Copy(r.out); err != nil {
		return fmt.Errorf("the agent cannot read ipam.logFile: %w", err)
	}
	inDataDir, _ := filepath.Rel(conf.DataDir, conf.LogFile) // On failure it is empty, which is not local.
	switch {
	case conf.LogLevel > slog.LevelInfo:
		return errors.New(`ipam.logLevel leaves leases out of the log; set it to "info"`)
	case !r.follower.Exists() && !filepath.IsLocal(inDataDir):
		return fmt.Errorf("the agent sees no ipam.logFile %q; mount its directory in the agent's pod, or remove that key", conf.LogFile)
	}
	return nil
}

// announce says whether the copy is complete, so that whois knows if it can trust a gap.
// It writes only when that, or the file, has changed.
func (r *repeater) announce(incomplete error) {
	next, level := announcement{file: r.file}, slog.LevelInfo
	attrs := []slog.Attr{slog.String("file", r.file)}
	if incomplete != nil {
		next.incomplete, level = incomplete.Error(), slog.LevelWarn
		attrs = append(attrs, slog.String("incomplete", next.incomplete))
	}
	if r.announced != next {
		r.announced = next
		slog.New(slog.NewJSONHandler(r.out, nil)).LogAttrs(context.Background(), level, lease.Repeating, attrs...)
	}
}

func (r *repeater) close() { r.follower.Close() }
