//go:build e2e

package release_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/ippool-ipam/ippool-ipam/test/internal/binaries"
)

func chartDir(t *testing.T) string { return binaries.Source(t, "conf/chart") }
func helmPath(t *testing.T) string { return binaries.Pinned(t, "helm", "helm") }

// objects are in the order in which they would be applied.
type objects []*unstructured.Unstructured

func render(t *testing.T, chart, values string, flags ...string) objects {
	t.Helper()
	text, err := tryRender(t, chart, values, flags...)
	must(t, err)
	return decode(t, text)
}

func tryRender(t *testing.T, chart, values string, flags ...string) (string, error) {
	t.Helper()
	return pipe(values, append([]string{helmPath(t), "template", "ippool-ipam", chart, "--namespace=kube-system", "--values=-"}, flags...)...)
}

func kustomize(t *testing.T, dir string) objects {
	t.Helper()
	text, err := pipe("", binaries.Installed(t, "kubectl"), "kustomize", dir)
	must(t, err)
	return decode(t, text)
}

// withComponent returns an overlay of conf/deploy.
func withComponent(t *testing.T, component string) string {
	t.Helper()
	dir := t.TempDir()
	deploy, err := filepath.Rel(dir, binaries.Source(t, "conf/deploy"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"),
		fmt.Appendf(nil, "resources: [%q]\ncomponents: [%q]\n", deploy, deploy+"/components/"+component), 0o600))
	return dir
}

func pipe(stdin string, argv ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", argv, err, &stderr)
	}
	return string(out), err
}

// decode replaces each List with its items.
func decode(t *testing.T, text string) (all objects) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := new(unstructured.Unstructured)
		switch err := decoder.Decode(&object.Object); {
		case errors.Is(err, io.EOF):
			return all
		case err != nil:
			t.Fatal(err)
		case object.IsList():
			list, err := object.ToList()
			must(t, err)
			for _, item := range list.Items {
				all = append(all, &item)
			}
		case object.Object != nil:
			all = append(all, object)
		}
	}
}

func nameOf(object *unstructured.Unstructured) string {
	return object.GetKind() + " " + object.GetName()
}

func (all objects) named(t *testing.T, name string) *unstructured.Unstructured {
	t.Helper()
	i := slices.IndexFunc(all, func(object *unstructured.Unstructured) bool { return nameOf(object) == name })
	if i < 0 {
		t.Fatalf("there is no %s", name)
	}
	return all[i]
}

// pod returns a workload's template, which must have no unknown field.
func (all objects) pod(t *testing.T, name string) corev1.PodSpec {
	t.Helper()
	spec, _, err := unstructured.NestedMap(all.named(t, name).Object, "spec", "template", "spec")
	must(t, err)
	var pod corev1.PodSpec
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(spec, &pod, true))
	return pod
}

// byName drops the label and annotations that the chart puts on objects that helm uninstall keeps.
func (all objects) byName() map[string]*unstructured.Unstructured {
	byName := map[string]*unstructured.Unstructured{}
	for _, object := range all {
		switch object.GroupVersionKind().Group {
		case "apiextensions.k8s.io", "admissionregistration.k8s.io":
			object.SetLabels(without(object.GetLabels(), "app.kubernetes.io/name"))
			object.SetAnnotations(without(object.GetAnnotations(), "helm.sh/resource-policy", "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/sync-options"))
		}
		byName[object.GetNamespace()+" "+nameOf(object)] = object
	}
	return byName
}

func without(m map[string]string, keys ...string) map[string]string {
	for _, key := range keys {
		delete(m, key)
	}
	if len(m) == 0 {
		return nil
	}
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
