package install

import (
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/containernetworking/cni/pkg/utils"
	"github.com/tidwall/gjson"

	"github.com/ippool-ipam/ippool-ipam/internal/config/conflist"
	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/alloc"
)

// attachmentsTimeout is short because uninstall must work without an API server.
const attachmentsTimeout = 10 * time.Second

var attachments = kube.Resource{APIVersion: conflist.AttachmentAPIVersion, Plural: "network-attachment-definitions"}

// leaveMultus reverts Multus's copies, and reports whether Multus may still
// call the plugin. If so, a note says for what. networks are those that have files.
func (un Uninstaller) leaveMultus(ctx context.Context, j *job, networks []netconf.Base) (inUse bool, err error) {
	// Multus's file may be gone while its pod restarts.
	if len(j.multusFiles(un.Layout)) == 0 && !un.hasProgram(conflist.MultusThin) && !un.hasProgram(conflist.MultusShim) {
		return false, nil
	}
	installed, err := un.readRecord()
	if err != nil {
		return false, err
	}
	if err := j.revertCopies(un.Layout, installed); err != nil {
		return false, err
	}
	copies := j.filesWithOurCopies(un.Layout)
	defined, askErr := un.ourAttachments(ctx, installed)
	var withPods []string
	if len(defined) == 0 {
		withPods = networksWithoutFile(ctx, networks)
	}
	j.noteStillUsed("Multus has copies of networks that use them; change those networks at their source, restart Multus's pod", copies)
	j.noteStillUsed("these NetworkAttachmentDefinitions use them; keep the plugin's RBAC and pools until you have changed or deleted those", defined)
	j.noteStillUsed("they serve pods on these networks of Multus; change or delete their NetworkAttachmentDefinitions, delete the pods", withPods)

	inUse = len(copies)+len(defined)+len(withPods) > 0
	if askErr != nil && !inUse && exists(un.plugin()) {
		j.notef("a NetworkAttachmentDefinition that names %s will start no pod here; look for one with \"kubectl get net-attach-def -A -o yaml\", because uninstall could not:\n%v", netconf.PluginType, askErr)
	}
	return inUse, nil
}

// noteStillUsed lists the users that keep the plugin on the node, if there are any.
func (j *job) noteStillUsed(causeAndFix string, users []string) {
	var quoted []string
	for _, user := range users {
		quoted = append(quoted, strconv.Quote(user))
	}
	j.noteList("the program and its credentials stay, as "+causeAndFix+", and run ippoolctl uninstall again", quoted)
}

func (j *job) filesWithOurCopies(l Layout) (paths []string) {
	for _, file := range j.multusFiles(l) {
		if slices.ContainsFunc(file.Delegates, func(text string) bool {
			d, _ := parseDocument([]byte(text))
			return d.isOurs()
		}) {
			paths = append(paths, file.path)
		}
	}
	return paths
}

// ourAttachments names the NetworkAttachmentDefinitions that use the plugin. It
// asks with the plugin's credentials, and a kubelet's are refused.
func (l Layout) ourAttachments(ctx context.Context, installed record) (names []string, err error) {
	kubeconfig := l.Kubeconfig()
	for _, settings := range installed {
		if !exists(kubeconfig) {
			kubeconfig = gjson.ParseBytes(settings["kubeconfig"]).Str
		}
	}
	if !exists(kubeconfig) {
		return nil, errors.New("the plugin has no credentials here")
	}
	client, err := kube.Connect(kubeconfig)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, attachmentsTimeout)
	defer cancel()
	all, err := kube.List[conflist.Attachment](ctx, client.Patient(), attachments, "", kube.Consistent)
	switch {
	case kube.IsNotFound(err):
		return nil, nil
	case kube.HasStatus(err, http.StatusForbidden):
		return nil, errors.New("the plugin's credentials may not list them")
	}
	for _, a := range all {
		if a.UsesPlugin() {
			names = append(names, a.Metadata.Namespace+"/"+a.Metadata.Name)
		}
	}
	return names, err
}

// networksWithoutFile names the other networks on which the plugin has pods. It
// looks in the default data directory, and in those of the networks in withFile.
func networksWithoutFile(ctx context.Context, withFile []netconf.Base) (names []string) {
	for _, beside := range append([]netconf.Base{netconf.ParseBase([]byte("{}"))}, withFile...) {
		dirs, _ := os.ReadDir(beside.DataDir) // A missing directory has no leases.
		for _, dir := range dirs {
			network := beside
			network.Name = dir.Name()
			if slices.ContainsFunc(withFile, func(n netconf.Base) bool { return n.Name == network.Name }) || utils.ValidateNetworkName(network.Name) != nil {
				continue
			}
			leases, _ := liveLeases(ctx, network) // It may be another program's directory.
			if slices.ContainsFunc(leases, func(l alloc.Lease) bool { return l.Network == network.Name && madeByPlugin(l) }) {
				names = append(names, network.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
