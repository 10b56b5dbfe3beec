//go:build cluster

package container

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// A cluster is a real API server and its etcd, with no node and no controller.
type cluster struct{ config string }

func startCluster(t *testing.T) cluster {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	check(t, err)
	token := rand.Text()
	dir := folder(t, map[string]string{
		"key.pem": string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})),
		"tokens":  token + ",admin,admin,system:masters\n",
		"config": fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
			"contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}], "users": [{"name": "admin", "user": {"token": %q}}],
			"clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}}]}`, token),
	})
	c := cluster{dir + "/config"}
	daemon(t, exec.Command("etcd", "--data-dir", dir+"/etcd", "--unsafe-no-fsync"), listens("127.0.0.1:2379"))
	daemon(t, exec.Command("kube-apiserver", "--etcd-servers", "http://127.0.0.1:2379", "--cert-dir", dir, "--token-auth-file", dir+"/tokens",
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/24",
		"--service-account-issuer", "https://127.0.0.1", "--service-account-key-file", dir+"/key.pem", "--service-account-signing-key-file", dir+"/key.pem",
	), func() bool {
		return listens("127.0.0.1:6443")() && c.command("kubectl", "get", "--raw", "/readyz").Run() == nil
	})
	output(t, c.command("kubectl", "create", "serviceaccount", "default"))
	return c
}

func (c cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = []string{"KUBECONFIG=" + c.config, "HOME=" + storage}
	return cmd
}

func (c cluster) helm(release string, values ...string) *exec.Cmd {
	args := []string{"upgrade", "--install", release, "../../../deploy/cofferdam"}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return c.command("helm", args...)
}

func required(image string) []string {
	return []string{"image=" + image, "publicURL=https://mcp.example.com", "keysSecret=keys", "stateSecret=state"}
}

// install returns the pod's spec as the API server has stored it. It also has a
// pod of that spec checked, which is stricter than the check of a template.
func (c cluster) install(t *testing.T, release string, values ...string) (spec podSpec) {
	t.Helper()
	output(t, c.helm(release, values...))
	stored := output(t, c.command("kubectl", "get", "statefulset", release+"-cofferdam", "--output", "jsonpath={.spec.template.spec}"))
	check(t, json.Unmarshal([]byte(stored), &spec))

	withClaim := strings.Replace(stored, `"volumes":[`, `"volumes":[{"name":"home","persistentVolumeClaim":{"claimName":"home"}},`, 1)
	create := c.command("kubectl", "create", "--dry-run=server", "--warnings-as-errors", "--filename", "-")
	create.Stdin = strings.NewReader(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": ` + withClaim + "}")
	output(t, create)
	return spec
}

func TestChart(t *testing.T) {
	c := startCluster(t)

	t.Run("the API server accepts it", func(t *testing.T) {
		for i, missing := range required("cofferdam") {
			name, _, _ := strings.Cut(missing, "=")
			if out, err := c.helm("half-set", slices.Delete(required("cofferdam"), i, i+1)...).CombinedOutput(); err == nil || !strings.Contains(string(out), "set "+name) {
				t.Errorf("without %s: %v\n%s", name, err, out)
			}
		}
		if c.helm("invalid", append(required("cofferdam"), "seccompProfile.type=Misspelt")...).Run() == nil {
			t.Error("the API server accepts anything")
		}

		c.install(t, "full", required("cofferdam")...)
		spec := c.install(t, "full", append(required("cofferdam"),
			"driver=qemu", "kvm.resource=devices.kubevirt.io/kvm", "kvm.group=108", "autoscaling.enabled=true", "envSecrets={api-keys}",
			"seccompProfile.type=Localhost", "seccompProfile.localhostProfile=cofferdam.json", "networkPolicy.egress[0].ports[0].port=3128",
			"appArmorProfile.type=Localhost", "appArmorProfile.localhostProfile=cofferdam-container")...)
		if server := spec.Containers[0]; server.SecurityContext.AppArmorProfile.Type != "Localhost" || !slices.Contains(server.Args, "--server-name=full-cofferdam.default.svc.cluster.local") {
			t.Errorf("the server is %+v", server)
		}
		if limits := spec.Containers[0].Resources.Limits; limits["devices.kubevirt.io/kvm"] != "1" || limits["memory"] == "" {
			t.Errorf("the limits are %v", limits)
		}
		const kinds = "configmap,service,statefulset,poddisruptionbudget,networkpolicy,horizontalpodautoscaler"
		if made := output(t, c.command("kubectl", "get", kinds, "--selector", "app.kubernetes.io/instance=full", "--output", "name")); len(strings.Fields(made)) != 6 {
			t.Errorf("the release has:\n%s", made)
		}
	})

	for _, driver := range []string{"gvisor", "qemu-emulated"} {
		t.Run("podman runs its pod with "+driver, func(t *testing.T) { testPod(t, c, driver) })
	}
}
