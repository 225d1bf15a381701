package cli

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/agent"
	"github.com/ippool-ipam/ippool-ipam/internal/printable"
)

func newAgent() *cobra.Command {
	var (
		options agent.Options
		conf    confDirFlags
		account accountFlags
		address string
	)
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Keep this node's routes, credentials and copy of the pools up to date",
		Long: `The agent watches the Node and the pools, so that a starting pod need not wait for
the API server. It frees the addresses of dead pods, returns empty blocks, routes
other nodes' extra blocks, renews the plugin's token, and serves /metrics, /healthz
and /readyz. The plugin works without it, and stopping it undoes nothing.

Its own messages go to standard error. On standard output it repeats the plugin's
log, from the oldest line that the node has. whois reads its history from there.`,
		Args: noArgs(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.SweepInterval <= 0 {
				return usagef("--sweep-interval is %v; it must be positive", options.SweepInterval)
			}
			dir, name, err := conf.resolve()
			if err != nil {
				return err
			}
			if options.ConfDir = dir; name != "" {
				options.Conf = filepath.Join(dir, name)
			}
			options.Account = account.account()
			options.Log = slog.New(slog.NewTextHandler(printable.Writer(cmd.ErrOrStderr()), nil))
			options.PluginLog = cmd.OutOrStdout()

			var listener net.Listener
			if address != "" {
				if listener, err = new(net.ListenConfig).Listen(cmd.Context(), "tcp", address); err != nil {
					return fmt.Errorf("%w; choose another address with --listen", err)
				}
				options.Log.Info("serving metrics and health", slog.String("address", listener.Addr().String()))
			}
			saveMemory()
			return agent.Run(cmd.Context(), options, listener)
		},
	}
	flags := cmd.Flags()
	conf.register(flags, "the network's `file` (default: the first that uses the plugin)")
	account.register(flags)
	flags.StringVar(&address, "listen", "127.0.0.1:9765", "`address` for metrics and health; empty for none")
	flags.DurationVar(&options.SweepInterval, "sweep-interval", 30*time.Second, "time between checks for dead leases and empty blocks")
	flags.BoolVar(&options.Routes, "routes", false, "route other nodes' podCIDRs as well as their extra blocks; the nodes must share a segment")
	return cmd
}

// saveMemory trades speed that the agent does not need for memory, which it
// takes from the pods of every node. The runtime keeps caches for each core.
func saveMemory() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), 2))
	}
}
