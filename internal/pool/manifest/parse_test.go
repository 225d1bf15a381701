package manifest

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/ippool-ipam/ippool-ipam/internal/pool/cluster"
	"github.com/ippool-ipam/ippool-ipam/pkg/apis/ippool/v1alpha1"
	"github.com/ippool-ipam/ippool-ipam/pkg/selector"
)

const (
	poolType = "apiVersion: ippool-ipam.io/v1alpha1\nkind: IPPool\n"
	poolHead = poolType + "metadata: {name: p}\n"
	poolYAML = poolHead + "spec: {priority: 10, subnets: [{cidr: 10.5.0.0/16}]}\n"
	nodeHead = "apiVersion: v1\nkind: Node\n"
	nodeYAML = nodeHead + "metadata: {name: n1, labels: {since: 2024-01-01}}\n"

	poolBody = `"metadata":{"name":"p"},"spec":{"priority":10,"subnets":[{"cidr":"10.5.0.0\/16"}]}`
	poolJSON = `{"apiVersion":"ippool-ipam.io/v1alpha1","kind":"IPPool",` + poolBody + `}`
	nodeJSON = `{"apiVersion":"v1","kind":"Node","metadata":{"name":"n1","labels":{"since":"2024-01-01"},"annotations":{"a":"\ud83d\ude00"}}}`
)

func parse(text string) (cluster.Objects, error) {
	return Parse([]File{{Path: "f.yaml", Data: []byte(text)}}, Options{})
}

// spellings all describe the same node and pool.
var spellings = map[string]string{
	"plain":           nodeYAML + "---\n" + poolYAML,
	"empty documents": "# c\n---\n---\n" + nodeYAML + "...\n--- # c\n" + poolYAML + "---\n",
	"Windows":         "\uFEFF" + strings.ReplaceAll(nodeYAML+"---\n"+poolYAML, "\n", "\r\n"),
	"CR line ends":    strings.ReplaceAll(nodeYAML+"---\n"+poolYAML, "\n", "\r"),
	"joined with cat": "\uFEFF" + nodeYAML + "\uFEFF---\n" + poolYAML,
	"JSON stream":     "\t" + nodeJSON + "\n" + poolJSON,
	"JSON array":      "[" + nodeJSON + "," + poolJSON + "]",
	"List":            `{"apiVersion":"v1","kind":"List","items":[` + nodeJSON + "," + poolJSON + "]}",
	"typed list":      nodeJSON + `{"apiVersion":"ippool-ipam.io/v1alpha1","kind":"IPPoolList","items":[{` + poolBody + "}]}",
	"other kinds": nodeYAML + "---\n" + poolYAML + "---\napiVersion: crd.projectcalico.org/v1\nkind: IPPool\nspec: {cidr: 1}\n" +
		"---\nresources: [a.yaml]\n---\napiVersion: v1\nkind: List\nitems:\n",
	"anchors and spaces": nodeYAML + "---\n" + poolHead +
		"status: {x: &base {priority: 1, subnets: [{cidr: ' 10.5.0.0/16 '}]}}\nspec: {<<: *base, priority: 10}\n",
	"server's fields": nodeYAML + "---\n" + poolType + `metadata:
  name: p
  creationTimestamp: "2024-01-01T00:00:00Z"
  generation: 3
  future: true
  managedFields: [{fieldsType: FieldsV1, fieldsV1: {"f:spec": {.: {}}}, time: 2024-01-01T00:00:00Z}]
spec: {priority: 10, subnets: [{cidr: 10.5.0.0/16}], routes: null, disabled: no}
status: {blocksUsed: 2}
`,
}

func TestParseSpellings(t *testing.T) {
	want := cluster.Objects{
		Nodes: []cluster.Node{{Name: "n1", Labels: map[string]string{"since": "2024-01-01"}}},
		Pools: []selector.Pool{{Name: "p", Spec: v1alpha1.IPPoolSpec{Priority: 10, Subnets: []v1alpha1.Subnet{{CIDR: "10.5.0.0/16"}}}}},
	}
	for name, text := range spellings {
		got, err := parse(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func aliasBomb() string {
	var b strings.Builder
	b.WriteString("a0: &a0 [x]\n")
	for i := range 40 {
		fmt.Fprintf(&b, "a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	return b.String()
}

func TestParseRefuses(t *testing.T) {
	for _, tt := range []struct{ text, want string }{
		{poolHead + "spec:\n  nodeSelecter: a", `f.yaml:5: IPPool "p": spec: unknown field "nodeSelecter"; did you mean "nodeSelector"?`},
		{poolHead + "spec: {subnets: [{CIDR: a}]}", `spec.subnets[0]: unknown field "CIDR"; did you mean "cidr"?`},
		{poolYAML + "priority: 1", `f.yaml:5: IPPool "p": unknown field "priority"`},
		{poolHead + "spec: {banana: 1}", `spec: unknown field "banana"; correct or remove it`},
		{poolHead + "spec: {subnets: [{banana: 1}]}", "use one of cidr, exclude"},
		{poolHead + "spec: {podSelector: a}\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: b, labels: {a: b c}}", `"a=b c" is not a valid label`},
		{poolHead, "has no spec"},
		{poolType + "spec: {}", "no metadata.name"},
		{poolHead + "spec: {priority: '1'}", "without quotes"},
		{poolHead + "spec: {priority: 010}", "octal"},
		{poolHead + "spec: {priority: 3000000000}", "32 bits"},
		{poolHead + "spec: {disabled: 'true'}", "true or false"},
		{poolHead + "spec: {namespaces: web}", "write a list"},
		{poolHead + "spec: {subnets: [10.0.0.0/8]}", "key: value"},
		{poolHead + "spec: {nodeSelector: {matchLabels: {}}}", "a single string"},
		{poolHead + "spec:\n  nodeSelector: !spot\n", "put the whole value in quotes"},
		{poolHead + "spec:\n  priority: 1\n  priority: 2", `f.yaml:6: IPPool "p": spec: key "priority" is already set on line 5`},
		{poolHead + "spec:\n\tpriority: 1", "not tabs"},
		{nodeYAML + poolYAML, "put --- between two objects"},
		{"{\n\"kind\": \"a\",\n\"kind\": \"b\"}", "f.yaml:3: key"},
		{nodeHead + "metadata: {labels: {v: 1.10}}", `f.yaml:3: Node: metadata.labels["v"]: 1.10 is read as a number, but must be a string; write "1.10"`},
		{nodeHead + "metadata: {labels: {gpu: yes}}", `write "yes"`},
		{poolYAML + "---\n" + poolYAML, `f.yaml:6: pool "p" is already defined at f.yaml:1`},
		{nodeYAML + "---\n" + nodeYAML, `node "n1" is already defined`},
		{strings.Replace(poolYAML, "IPPool", "IpPool", 1), `did you mean "IPPool"?`},
		{strings.Replace(poolYAML, "v1alpha1", "v1", 1), "write ippool-ipam.io/v1alpha1"},
		{strings.Replace(poolYAML, "ippool-ipam", "ipool-ipam", 1), "write ippool-ipam.io/v1alpha1"},
		{"kind: IPPool\nspec: {}", "both apiVersion and kind"},
		{"apiVersion: cce.io/v1alpha1\nkind: IPPool\nspec: {eni: {subnet: []}}", `did you mean "subnets"?`},
		{"apiVersion: ippool-ipam.io/v1alpha1\nkind: IPBlock\nspec: {cidr: 10.0.0.0/26}", "spec.node is empty"},
		{"apiVersion: v1\nkind: LIST\nitems: []", "write List"},
		{"```yaml\n" + poolYAML + "```", "backticks"},
		{strings.Replace(poolYAML, ": ", ":\u00a0", 1), "no-break spaces"},
		{poolType + "metadata: {name: caf\xe9}", "f.yaml:3: the line is not UTF-8"},
		{strings.Replace(nodeJSON, "n1", "caf\xe9", 1), "f.yaml:1: the line is not UTF-8"},
		{"k\x00i\x00n\x00d\x00", "save the file as UTF-8"},
		{"my pools", "where an object should start"},
		{aliasBomb(), "aliases expand"},
		{"a: &a [*a]", "nests more than"},
	} {
		if _, err := parse(tt.text); err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s\ngot %v\nwant %s", tt.text, err, tt.want)
		}
	}
}

func TestParseLimitsPools(t *testing.T) {
	var b strings.Builder
	for i := range maxPools {
		fmt.Fprintf(&b, "%smetadata: {name: p%d}\nspec: {}\n---\n", poolType, i)
	}
	if _, err := parse(b.String()); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := parse(b.String() + poolYAML); err == nil || !strings.Contains(err.Error(), "more than 10000 pools") {
		t.Errorf("past the limit: got %v", err)
	}
}

func TestDecodeForeignKind(t *testing.T) {
	var got []string
	for doc, err := range Documents(File{Path: "f.yaml", Data: []byte("---\nkind: Cluster\nx: 1\nargs: [{name: a}]\n")}) {
		var v struct {
			Args *json.RawMessage `json:"args"`
		}
		if err == nil {
			err = doc.Decode(&v)
		}
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, doc.Place.String(), doc.Kind, string(*v.Args))
	}
	if diff := cmp.Diff([]string{"f.yaml:2", "Cluster", `[{"name":"a"}]`}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := parse(text); err != nil && !strings.HasPrefix(err.Error(), "f.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
