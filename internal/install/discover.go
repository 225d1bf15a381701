package install

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/ippool-ipam/ippool-ipam/internal/kube"
)

// subnets are a cluster's, spelled as in kubeadm. Either may be unknown.
type subnets struct {
	Pod     string `yaml:"podSubnet"`
	Service string `yaml:"serviceSubnet"`
}

// discover asks the cluster for its subnets. Only kubeadm records the pods'.
func discover(ctx context.Context, client *kube.Client) (subnets, error) {
	var configMap struct {
		Data struct{ ClusterConfiguration string }
	}
	configMaps := kube.Resource{APIVersion: "v1", Plural: "configmaps", Namespace: "kube-system"}
	if err := client.Do(ctx, kube.Request{Verb: "get", Resource: configMaps, Name: "kubeadm-config"}, &configMap); !isAnswer(err) {
		return subnets{}, err
	}
	var kubeadm struct{ Networking subnets }
	if err := yaml.Unmarshal([]byte(configMap.Data.ClusterConfiguration), &kubeadm); err != nil {
		return subnets{}, fmt.Errorf("ConfigMap kube-system/kubeadm-config: %w; mend it, or set podSubnet and serviceSubnet with --set", err)
	}
	found := kubeadm.Networking

	// The API server's own word is better than what kubeadm once told it.
	var serviceCIDR struct{ Spec struct{ CIDRs []string } }
	serviceCIDRs := kube.Resource{APIVersion: "networking.k8s.io/v1", Plural: "servicecidrs"}
	if err := client.Do(ctx, kube.Request{Verb: "get", Resource: serviceCIDRs, Name: "kubernetes"}, &serviceCIDR); !isAnswer(err) {
		return subnets{}, err
	}
	if cidrs := serviceCIDR.Spec.CIDRs; len(cidrs) > 0 {
		found.Service = strings.Join(cidrs, ",")
	}
	return found, nil
}

// isAnswer is false for an outage, which must not pass for a cluster that has
// nothing to tell: an upgrade would then drop the subnets that it had found.
func isAnswer(err error) bool {
	return err == nil || kube.HasStatus(err, http.StatusNotFound) || kube.HasStatus(err, http.StatusForbidden)
}
