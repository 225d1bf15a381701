package cli

import (
	"cmp"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/report/whois"
)

// whoisTimeout leaves time for the logs of every node.
const whoisTimeout = 5 * time.Minute

type whoisFlags struct {
	clusterFlags
	output outputFlag
	at     string
}

func newWhois() *cobra.Command {
	var f whoisFlags
	cmd := &cobra.Command{
		Use:   "whois ADDRESS",
		Short: "Show which pod has an address, or had it at some time",
		Long: `Show the pod, node and pool that have an address, or had it at some time. It also
says if the address is free, retained, a gateway or a Node's.

History comes from the output of the nodes' agents, so it needs the permission to
get pods/log in kube-system. The exit status is 1 if the holder is unknown because
that output cannot be read, does not reach back far enough, or may have a gap.`,
		Example: `  # Who has this address?
  ippoolctl whois 10.244.1.23

  # Who had it an hour and a half ago?
  ippoolctl whois 10.244.1.23 --at 90m

  # Who had it at the time in a firewall's log?
  ippoolctl whois fd00:244:0:1::17 --at 2026-03-01T14:30:05Z`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usagef("whois takes one address, but got %d arguments\nput quotes round a time that has spaces, as in --at \"2026-03-01 14:30\"", len(args))
			}
			return nil
		},
		ValidArgsFunction: f.completion(offerAddresses),
		RunE:              f.run,
	}
	f.registerKubectl(cmd, whoisTimeout)
	f.output.register(cmd)
	cmd.Flags().StringVar(&f.at, "at", "", "`time` to ask about: local (14:30, \"2026-03-01 14:30\"), RFC 3339, or how long ago (90m, 2d)")
	complete(cmd, "at", cobra.FixedCompletions([]string{"10m", "1h", "1d"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (f *whoisFlags) run(cmd *cobra.Command, args []string) (err error) {
	var q whois.Question
	if q.Address, err = parseAddress(withoutPort(args[0])); err != nil {
		return usageError{err}
	}
	if cmd.Flags().Changed("at") {
		if q.At, err = parseMoment(f.at, time.Now()); err != nil {
			return usagef("--at: %w", err)
		}
	}
	if q.Cluster, err = f.kubectlCluster(nil); err != nil {
		return err
	}
	ctx, cancel := f.bound(cmd.Context())
	defer cancel()
	progress := terminal.StartProgress(cmd.ErrOrStderr(), "Reading the cluster")
	q.Progress = progress.Setf
	rep, err := q.Answer(ctx)
	progress.Stop()
	if err = cmp.Or(err, cmd.Context().Err()); err != nil {
		return err
	}
	return cmp.Or(f.output.print(cmd, rep, func(p *terminal.Printer) { printWhois(p, rep) }), verdict(rep.Findings, false))
}

// withoutPort is for an address that was copied from a log of connections.
func withoutPort(text string) string {
	if endpoint, err := netip.ParseAddrPort(strings.TrimSpace(text)); err == nil {
		return endpoint.Addr().String()
	}
	return text
}
