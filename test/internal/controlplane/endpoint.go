package controlplane

import (
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// An Endpoint is an address at which the API is served. It writes kubeconfigs
// that lead there, and returns their paths.
type Endpoint struct {
	URL string

	ca authority
}

// AdminKubeconfig is the credential of a cluster administrator.
func (e Endpoint) AdminKubeconfig(t testing.TB) string {
	t.Helper()
	return e.UserKubeconfig(t, "admin", "system:masters")
}

// KubeletKubeconfig is the credential of the named node's kubelet.
func (e Endpoint) KubeletKubeconfig(t testing.TB, node string) string {
	t.Helper()
	return e.UserKubeconfig(t, "system:node:"+node, "system:nodes")
}

// UserKubeconfig holds a client certificate for any user.
func (e Endpoint) UserKubeconfig(t testing.TB, user string, groups ...string) string {
	t.Helper()
	client := e.ca.issueClient(t, user, groups...)
	return e.kubeconfig(t, &clientcmdapi.AuthInfo{ClientCertificateData: client.certPEM, ClientKeyData: client.keyPEM})
}

// TokenKubeconfig holds a bearer token, such as one from `kubectl create token`.
func (e Endpoint) TokenKubeconfig(t testing.TB, token string) string {
	t.Helper()
	return e.kubeconfig(t, &clientcmdapi.AuthInfo{Token: token})
}

// TokenFileKubeconfig names a file with a bearer token, which the test can rotate.
func (e Endpoint) TokenFileKubeconfig(t testing.TB, tokenFile string) string {
	t.Helper()
	return e.kubeconfig(t, &clientcmdapi.AuthInfo{TokenFile: tokenFile})
}

// AdminConfig configures an unthrottled client, for work that is too much for kubectl.
func (e Endpoint) AdminConfig(t testing.TB) *rest.Config {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", e.AdminKubeconfig(t))
	if err != nil {
		t.Fatal(err)
	}
	config.QPS = -1
	return config
}

func (e Endpoint) kubeconfig(t testing.TB, user *clientcmdapi.AuthInfo) string {
	t.Helper()
	const name = "test"
	config := clientcmdapi.NewConfig()
	config.Clusters[name] = &clientcmdapi.Cluster{Server: e.URL, CertificateAuthorityData: e.ca.certPEM}
	config.AuthInfos[name] = user
	config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	config.CurrentContext = name
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		t.Fatal(err)
	}
	return path
}
