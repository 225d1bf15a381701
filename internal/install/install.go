package install

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/internal/kube/credential"
	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/internal/snapshot"
)

// An Installer installs or upgrades one node.
type Installer struct {
	Layout
	// Plugin is the path of the program to install.
	Plugin string
	// Conf names the file in ConfDir to switch. If it is empty, that is the one
	// that the runtime gives to pods.
	Conf string
	// SwitchOnly makes a node without a network an error. Otherwise it gets Template.
	SwitchOnly bool
	// NoProvider writes Template even if a DaemonSet may be about to write a network.
	NoProvider bool
	// AllowPlugins are main plugins to accept although they are not known to
	// work with this one, or are not in BinDir.
	AllowPlugins []string
	Template     Template
	Settings     Settings
	// NodeName defaults to the name that the plugin itself would find.
	NodeName string

	// NodeKubeconfig, if set, is a kubeconfig on the node for the plugin to use
	// where it is, so that whoever rotates it goes on doing so. Otherwise the
	// plugin gets a token of Account.
	NodeKubeconfig string
	Account        credential.Account

	DryRun bool
}

// Install changes a working network only if a dry run shows that a pod would
// still get addresses. Repeating it changes nothing.
func (in Installer) Install(ctx context.Context) (Report, error) {
	unlock, err := in.lock(ctx)
	if err != nil {
		return Report{}, err
	}
	defer unlock()
	j := &job{dryRun: in.DryRun}
	if err := in.prepare(ctx, j); err != nil {
		return Report{}, fmt.Errorf("nothing was changed: %w", err)
	}
	err = j.commit()
	return j.Report, err
}

func (in Installer) prepare(ctx context.Context, j *job) error {
	program, err := readProgram(in.Plugin)
	if err != nil {
		return err
	}
	installed, err := in.readRecord()
	if err != nil {
		return err
	}
	t, err := in.findTarget(ctx, j, installed)
	if err != nil {
		return err
	}
	j.write(in.plugin(), program, programMode)

	settings := Settings{}
	maps.Copy(settings, in.Settings)
	client, token, err := in.connect(ctx, j, t, settings)
	if err != nil {
		return err
	}
	if t.inMultus {
		// Refusing would keep the agent from starting, and so let the token expire.
		j.notef("the network keeps its settings, as it exists only inside %q; to change them, restore the network's own file and run Multus without --rename-conf-file", in.conf(t.name))
		return nil
	}
	client = client.Patient()
	// A kubelet may not list DaemonSets, and whoever installs by hand knows the node.
	if t.onDisk == nil && in.NodeKubeconfig == "" && !in.NoProvider {
		if err := in.checkNoProvider(ctx, client, token); err != nil {
			return err
		}
	}
	if err := in.completeSettings(ctx, j, client, t, settings); err != nil {
		return err
	}
	return in.prepareNetwork(ctx, j, client, t, settings, installed)
}

// completeSettings checks that the target can take the settings, and adds the
// cluster's subnets to them.
func (in Installer) completeSettings(ctx context.Context, j *job, client *kube.Client, t target, settings Settings) error {
	network, _, err := in.render(ctx, t, settings)
	if err != nil {
		return err
	}
	if t.onHostLocal {
		if err := cmp.Or(in.checkSwitch(t, network.Config, in.AllowPlugins), in.checkBinDir(t.base.mainPlugins())); err != nil {
			return err
		}
	}
	injectRanges(network)
	snap, err := fetchSnapshot(ctx, network.Config, client)
	if err != nil {
		return err
	}
	if err := j.learnSubnets(ctx, client, t, network, snap.Node, settings); err != nil {
		return fmt.Errorf("asking the cluster for its subnets: %w; to skip this, give podSubnet and serviceSubnet with --set", err)
	}
	return nil
}

// prepareNetwork makes a dry run of an ADD, and writes the network if that allows it.
func (in Installer) prepareNetwork(ctx context.Context, j *job, client *kube.Client, t target, settings Settings, installed record) error {
	network, text, err := in.render(ctx, t, settings)
	if err != nil {
		return err
	}
	rangesKnown := injectRanges(network)
	conf := network.Config
	snap, err := fetchSnapshot(ctx, conf, client)
	if err != nil {
		return err
	}
	selection, warnings, err := dryRunAdd(conf, snap)
	j.Notes = append(j.Notes, warnings...)
	if err != nil {
		switch write, err := in.afterFailedDryRun(ctx, j, client, t, text, err); {
		case err != nil:
			return err
		case !write && !t.onHostLocal:
			return nil
		case !write:
			text = t.onDisk // Only the record and the backup are written, so that the agent can switch it later.
		}
	}
	in.noteDataDirs(j, t, conf, snap)
	if rangesKnown {
		j.Selection = selection
	} else {
		j.notef("%q cannot be read, so the dry run took the Node's podCIDRs for flannel's subnets; pods get only the families that flannel has", network.Main.SubnetFile)
	}
	if advice := network.Main.AnnotationsAdvice(); advice != "" {
		j.notef("%s", advice)
	}
	installed[t.name] = settings
	return j.writeNetwork(in.Layout, t, text, installed)
}

// connect chooses the plugin's node name and credentials, and returns a client
// that uses them. There is a token only in a pod.
func (in Installer) connect(ctx context.Context, j *job, t target, settings Settings) (*kube.Client, credential.Token, error) {
	node := snapshot.NodeName(cmp.Or(in.NodeName, t.base.get("ipam.nodeName").Str), in.NodeKubeconfig)
	settings.setText("nodeName", node)
	settings.setText("kubeconfig", cmp.Or(in.NodeKubeconfig, in.Kubeconfig()))
	if in.NodeKubeconfig != "" {
		client, err := kube.Connect(in.NodeKubeconfig)
		return client, credential.Token{}, err
	}
	grant, err := j.renewKubeconfig(ctx, in.Layout, in.Account, cluster.Node{Name: node}, time.Now())
	if err != nil {
		return nil, credential.Token{}, err
	}
	client, err := kube.NewClient(grant.Config())
	return client, grant.Token, err
}
