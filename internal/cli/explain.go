package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/ippool-ipam/ippool-ipam/internal/cli/terminal"
	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/manifest"
	"github.com/ippool-ipam/ippool-ipam/internal/report"
	"github.com/ippool-ipam/ippool-ipam/internal/report/explain"
)

type explainFlags struct {
	clusterFlags
	output                             outputFlag
	question                           explain.Question
	labels, podLabels, namespaceLabels []string
	selector, pod                      string
}

func newExplain() *cobra.Command {
	var f explainFlags
	cmd := &cobra.Command{
		Use:   "explain [NODE]",
		Short: "Show which pools serve a node or a pod and why, or what a change would do",
		Long: `Show which pools match a node, which win and why, and which addresses they give.
With --pod, show which pool a pod got or will get and why, or why it is stuck.
The exit status is 1 if the pod, or a new one on the node, gets no address, as
when its pools are full.

To preview a change, pass --label, or files of pools with -f. It then lists the
nodes whose new pods would be affected, and changes nothing. If the files contain
Nodes, they are read in place of a cluster, unless --live is given.`,
		Example: `  # Why is this pod stuck, or why did it get its address?
  ippoolctl explain --pod shop/web-0

  # On a node, for that node
  ippoolctl explain

  # From anywhere, for one node and the pods of one namespace
  ippoolctl explain worker-1 -n video

  # The same, for pods with a label, if their namespace got one too
  ippoolctl explain worker-1 -n video --pod-label role=egress --namespace-label tier=pci

  # What would this pool do to the cluster, under the nodes' conflist?
  ippoolctl explain -f new-pool.yaml --live --conf 10-pods.conflist

  # What if the GPU nodes got a label?
  ippoolctl explain -l gpu=true --label app=video`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completion(offerNodes),
		RunE:              f.run,
	}
	f.register(cmd)
	f.output.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.question.Pod.Namespace, "namespace", "n", "", "explain for pods in this `namespace` (default: one that no pool names)")
	flags.StringSliceVar(&f.podLabels, "pod-label", nil, "explain for pods with this label (`KEY=VALUE`); may be repeated")
	flags.StringSliceVar(&f.namespaceLabels, "namespace-label", nil, "explain as if a label were set (`KEY=VALUE`) or removed (KEY-) on the pods' namespace; may be repeated")
	flags.StringVar(&f.question.Pod.Network, "network", "", "explain for the CNI network of this `name` (default: that of --conf)")
	flags.StringSliceVar(&f.labels, "label", nil, "explain as if a label were set (`KEY=VALUE`) or removed (KEY-) on NODE, or else on all nodes; may be repeated")
	flags.StringVarP(&f.selector, "selector", "l", "", "apply --label only to the nodes that this `selector` matches")
	flags.StringVar(&f.pod, "pod", "", "explain for the Pod of this `NAMESPACE/NAME`, in place of NODE")
	complete(cmd, "pod", f.completion(f.offerPods))
	for _, other := range []string{"pod-label", "selector"} {
		cmd.MarkFlagsMutuallyExclusive("pod", other)
	}
	return cmd
}

func (f *explainFlags) run(cmd *cobra.Command, args []string) error {
	ctx, cancel := f.bound(cmd.Context())
	defer cancel()
	if err := f.parse(args); err != nil {
		return err
	}
	if cmd.Flags().Changed("pod") {
		if len(args) > 0 {
			return usagef("--pod takes the place of NODE; leave out %q", args[0])
		}
		if err := f.readPod(ctx); err != nil {
			return err
		}
	}
	if f.pod == "" || f.question.Node != "" {
		if err := f.read(ctx, cmd.InOrStdin()); err != nil {
			return err
		}
		if err := f.question.ReadNamespace(ctx); err != nil {
			return err
		}
		f.question.ReadRoom(ctx)
	}
	rep, err := f.question.Answer()
	if errors.Is(err, explain.ErrAmbiguous) {
		return usageError{err}
	}
	if err != nil {
		return err
	}
	return cmp.Or(f.output.print(cmd, rep, func(p *terminal.Printer) { printExplanation(p, rep) }), verdict(rep.Findings, false))
}

func (f *explainFlags) parse(args []string) (err error) {
	q := &f.question
	if len(args) > 0 {
		q.Node = strings.TrimPrefix(args[0], "node/") // as findings and kubectl -o name spell it
		if strings.Contains(q.Node, "/") {
			return usagef("%q is not the name of a node; for a pod, use --pod NAMESPACE/NAME", args[0])
		}
	}
	if err := cmp.Or(
		parseEdits("--label", f.labels, &q.Labels),
		parseEdits("--pod-label", f.podLabels, &q.PodLabels),
		parseEdits("--namespace-label", f.namespaceLabels, &q.NamespaceLabels),
	); err != nil {
		return err
	}
	if f.selector != "" && (q.Node != "" || len(q.Labels) == 0) {
		return usagef("--selector picks the nodes for --label, in place of NODE")
	}
	if q.Selector, err = labels.Parse(f.selector); err != nil {
		return usagef("--selector: %w", err)
	}
	return nil
}

func parseEdits(flag string, texts []string, edits *[]explain.LabelEdit) error {
	for _, text := range texts {
		edit, err := explain.ParseLabelEdit(text)
		if err != nil {
			return usagef("%s: %w", flag, err)
		}
		*edits = append(*edits, edit)
	}
	return nil
}

// read gives the question its network, its cluster and the objects to apply.
func (f *explainFlags) read(ctx context.Context, stdin io.Reader) error {
	q := &f.question
	files, err := report.ReadFiles(f.files, stdin)
	if err != nil {
		return err
	}
	if q.Conf, err = f.givenConf(files); err != nil {
		return err
	}
	if err := f.apply(files, q.Conf); err != nil {
		return err
	}
	if q.Applied != nil && len(q.Applied.Nodes) > 0 && !f.wantsKubectl() {
		q.Objects, q.Applied = *q.Applied, nil
		return nil
	}

	networks, err := f.ownNetworks(q.Node == "" && !q.IsWhatIf())
	if err != nil {
		return err
	}
	if len(networks) == 0 {
		live, err := f.kubectlCluster(q.Conf)
		if err != nil {
			return err
		}
		return q.ReadCluster(ctx, live)
	}
	network := networkNamed(networks, q.Pod.Network)
	if network.Err != nil {
		return network.Err
	}
	f.override(network.Config)
	// Parse the files again, because the network's cceNodeMaskSize is known only now.
	if err := f.apply(files, network.Config); err != nil {
		return err
	}
	return q.ReadNetwork(ctx, network)
}

func (f *explainFlags) apply(files report.Files, conf *netconf.Config) error {
	if len(f.files) == 0 {
		return nil
	}
	objects, err := manifest.Parse(files.Manifests, manifest.Options{CCENodeMaskSize: f.cceOf(conf).NodeMaskSize})
	if err == nil && len(objects.Nodes)+len(objects.Pools)+len(objects.Blocks)+len(objects.Namespaces) == 0 {
		return fmt.Errorf("there is no Node, pool or block in %s; pass -f a file that has one", strings.Join(f.files, ", "))
	}
	f.question.Applied = &objects
	return err
}

// givenConf returns the network of --conf, or else the first among the files, or nil.
func (f *explainFlags) givenConf(files report.Files) (*netconf.Config, error) {
	networks, err := f.givenNetworks()
	if err != nil {
		return nil, err
	}
	if len(networks) > 0 {
		network := networkNamed(networks, f.question.Pod.Network)
		return network.Config, network.Err
	}
	for _, network := range files.Networks {
		if !errors.Is(network.Err, conflist.ErrOtherIPAM) {
			return network.Config, network.Err
		}
	}
	return nil, nil
}
