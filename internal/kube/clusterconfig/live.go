package clusterconfig

import (
	"cmp"
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/ippool-ipam/ippool-ipam/internal/config/netconf"
	"github.com/ippool-ipam/ippool-ipam/internal/kube"
	"github.com/ippool-ipam/ippool-ipam/pkg/podsubnet"
)

// Live is what a running cluster tells of its networks. Its zero value is a
// cluster that tells nothing.
type Live struct {
	// Kubeadm is nil unless kubeadm built the cluster.
	Kubeadm *Config
	// KubeadmErr is why its configuration, if it has one, is unreadable.
	KubeadmErr error
	// ServiceSubnet has the subnets of every ServiceCIDR, or else kubeadm's.
	ServiceSubnet []netip.Prefix
	// Installed has the --set arguments of this project's DaemonSet. It is nil
	// if there is no such DaemonSet.
	Installed map[string]string

	// clusterCIDRs are the --cluster-cidr of the controller-managers.
	clusterCIDRs []netip.Prefix
	// hints are the pod subnets that flannel and kube-proxy were given.
	hints []netip.Prefix
	// nodesKnowMore says that flannel runs with settings that only its nodes can read.
	nodesKnowMore bool
}

// Discover reads what the client may. A refusal counts as silence, but an
// outage is an error: an upgrade would otherwise drop the subnets that it had found.
func Discover(ctx context.Context, client *kube.Client) (Live, error) {
	var l Live
	for _, read := range []func(context.Context, *kube.Client) error{
		l.readKubeadm, l.readServiceCIDRs, l.readControllerManagers, l.readFlannel, l.readKubeProxy, l.readDaemonSets,
	} {
		if err := read(ctx, client); err != nil {
			return Live{}, err
		}
	}
	return l, nil
}

// CCE fills in what given leaves open from the DaemonSet's settings.
func (l Live) CCE(given kube.CCE) kube.CCE {
	mask, _ := strconv.Atoi(l.Installed["cceNodeMaskSize"]) // Install refuses anything but a number.
	return kube.CCE{Namespace: cmp.Or(given.Namespace, l.Installed["cceNamespace"]), NodeMaskSize: cmp.Or(given.NodeMaskSize, mask)}
}

// NodesServiceSubnet works out what install has written on the nodes as ipam.serviceSubnet.
func (l Live) NodesServiceSubnet() []netip.Prefix {
	if given, isGiven := l.Installed["serviceSubnet"]; isGiven {
		return parseCIDRs(given)
	}
	return l.ServiceSubnet
}

func (l *Live) readKubeadm(ctx context.Context, client *kube.Client) error {
	var stored configMap
	if err := getConfigMap(ctx, client, metav1.NamespaceSystem, "kubeadm-config", &stored); err != nil {
		return err
	}
	config, ok, err := stored.read("configmap/kubeadm-config")
	if l.KubeadmErr = err; ok && err == nil {
		l.Kubeadm, l.ServiceSubnet = &config, parseCIDRs(config.ServiceSubnet)
	}
	return nil
}

// readServiceCIDRs overrides kubeadm's setting, which may be out of date.
func (l *Live) readServiceCIDRs(ctx context.Context, client *kube.Client) error {
	subnets, err := ServiceCIDRs(ctx, client)
	if len(subnets) > 0 {
		l.ServiceSubnet = subnets
	}
	return err
}

// ServiceCIDRs returns the subnets of every ServiceCIDR, in order. There are
// none if the client may not list them.
func ServiceCIDRs(ctx context.Context, client *kube.Client) ([]netip.Prefix, error) {
	type serviceCIDR struct{ Spec struct{ CIDRs []string } }
	all, err := kube.List[serviceCIDR](ctx, client, kube.Resource{APIVersion: "networking.k8s.io/v1", Plural: "servicecidrs"}, "", kube.Consistent)
	var subnets []netip.Prefix
	for _, s := range all {
		subnets = append(subnets, parseCIDRs(s.Spec.CIDRs...)...)
	}
	slices.SortFunc(subnets, netip.Prefix.Compare)
	return slices.Compact(subnets), unlessRefused(err)
}

func (l *Live) readControllerManagers(ctx context.Context, client *kube.Client) error {
	resource := kube.Pods.In(metav1.NamespaceSystem)
	for _, label := range []string{"component", "k8s-app"} {
		pods, err := kube.List[corev1.Pod](ctx, client, resource, label+"=kube-controller-manager", kube.Cached)
		if err != nil {
			return unlessRefused(err)
		}
		for _, pod := range pods {
			l.clusterCIDRs = append(l.clusterCIDRs, clusterCIDROf(pod.Spec)...)
		}
	}
	return nil
}

func (l *Live) readFlannel(ctx context.Context, client *kube.Client) error {
	for _, namespace := range []string{"kube-flannel", metav1.NamespaceSystem} {
		var stored corev1.ConfigMap
		if err := getConfigMap(ctx, client, namespace, "kube-flannel-cfg", &stored); err != nil {
			return err
		}
		var config struct{ Network, IPv6Network string }
		if text := stored.Data["net-conf.json"]; text != "" && yaml.Unmarshal([]byte(text), &config) == nil {
			l.Hint(parseCIDRs(config.Network, config.IPv6Network))
			return nil
		}
	}
	// k3s has flannel built in, and no ConfigMap for it. Any one Node shows that.
	_, err := kube.ListPage(ctx, client, kube.Nodes, url.Values{"limit": {"1"}}, func(node metav1.PartialObjectMetadata) {
		l.nodesKnowMore = node.Annotations["flannel.alpha.coreos.com/backend-type"] != ""
	})
	return unlessRefused(err)
}

func (l *Live) readKubeProxy(ctx context.Context, client *kube.Client) error {
	for _, name := range []string{"kube-proxy", "kube-proxy-config"} {
		var stored corev1.ConfigMap
		if err := getConfigMap(ctx, client, metav1.NamespaceSystem, name, &stored); err != nil {
			return err
		}
		// Installers do not agree on the name of the file.
		for _, text := range stored.Data {
			var config struct{ ClusterCIDR string }
			if yaml.Unmarshal([]byte(text), &config) == nil {
				l.Hint(parseCIDRs(config.ClusterCIDR))
			}
		}
	}
	return nil
}

func (l *Live) readDaemonSets(ctx context.Context, client *kube.Client) error {
	type daemonSet struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Template corev1.PodTemplateSpec }
	}
	resource := kube.Resource{APIVersion: "apps/v1", Plural: "daemonsets", Namespace: metav1.NamespaceSystem}
	all, err := kube.List[daemonSet](ctx, client, resource, "", kube.Consistent)
	for _, d := range all {
		switch pod := d.Spec.Template.Spec; {
		case d.Metadata.Name == "kube-proxy":
			l.Hint(clusterCIDROf(pod))
		case d.Metadata.Labels["app.kubernetes.io/name"] == netconf.PluginType:
			l.Installed = map[string]string{}
			for _, setting := range flagValues(pod.InitContainers, "--set") {
				key, value, _ := strings.Cut(setting, "=")
				l.Installed[strings.TrimSpace(key)] = strings.Trim(value, `" `)
			}
		}
	}
	return unlessRefused(err)
}

// getConfigMap leaves into as it is if there is none to be read.
func getConfigMap[T any](ctx context.Context, client *kube.Client, namespace, name string, into *T) error {
	resource := kube.Resource{APIVersion: "v1", Plural: "configmaps", Namespace: namespace}
	return unlessRefused(client.Do(ctx, kube.Request{Verb: "get", Resource: resource, Name: name}, into))
}

func unlessRefused(err error) error {
	if kube.IsNotFound(err) || kube.HasStatus(err, http.StatusForbidden) {
		return nil
	}
	return err
}

// clusterCIDROf also finds the flag inside a shell's command line.
func clusterCIDROf(pod corev1.PodSpec) []netip.Prefix {
	var words []string
	for _, c := range pod.Containers {
		words = append(words, strings.Fields(strings.Join(slices.Concat(c.Command, c.Args), " "))...)
	}
	return parseCIDRs(flagValues([]corev1.Container{{Args: words}}, "--cluster-cidr")...)
}

// flagValues returns what follows each use of a flag, after "=" or as the next argument.
func flagValues(containers []corev1.Container, flag string) (values []string) {
	for _, c := range containers {
		for i, arg := range c.Args {
			if value, ok := strings.CutPrefix(arg, flag+"="); ok {
				values = append(values, value)
			} else if arg == flag && i+1 < len(c.Args) {
				values = append(values, c.Args[i+1])
			}
		}
	}
	return values
}

// parseCIDRs returns the readable CIDRs in lists that have commas between them.
func parseCIDRs(lists ...string) (cidrs []netip.Prefix) {
	for text := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if cidr, err := podsubnet.ParseCIDR(text); err == nil {
			cidrs = append(cidrs, cidr)
		}
	}
	return cidrs
}
