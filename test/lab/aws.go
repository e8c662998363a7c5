package lab

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/adapters/clouds"
)

type object = map[string]any

const rolePrefix = "arn:aws:iam::111122223333:role/"

// StartAWS starts SeaweedFS as S3 and STS, with its data and log below dir.
func StartAWS(ctx context.Context, dir string, iss Issuer, buckets ...string) (*Cloud, error) {
	return start(iss, func(c *Cloud) error {
		weed, err := findWeed()
		if err != nil {
			return err
		}
		port, err := c.reservePorts()
		if err != nil {
			return err
		}
		c.Config = clouds.Config{Cloud: "aws", Region: "eu-west-1", AWS: &aws.Config{Endpoint: "http://" + loopback(port), Dialect: aws.SeaweedFS}}
		c.Role, c.ReaderRole = rolePrefix+Writers, rolePrefix+Readers
		admin := adapters.Credential{KeyID: rand.Text(), Secret: rand.Text()}
		c.admin = fixed(admin)
		home, err := writeSeaweedFiles(dir, iss, c.Config.Audience(), admin)
		if err != nil {
			return err
		}
		cmd := exec.Command(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
			"-s3", "-s3.port="+strconv.Itoa(port), "-s3.port.iceberg=0", "-s3.config=admin.json", "-s3.iam.config=iam.json",
			"-master.port="+strconv.Itoa(port+1), "-volume.port="+strconv.Itoa(port+2), "-filer.port="+strconv.Itoa(port+3),
			"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
			"-master.volumeSizeLimitMB=256", "-volume.max=1000", "-volume.minFreeSpace=100MiB")
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "TMPDIR=" + home}
		c.stops = append(c.stops, func() error { return removeSockets(port) })
		client := c.s3Client(admin)
		if err := c.serve(ctx, cmd, syscall.SIGKILL, filepath.Join(home, "weed.log"), func(ctx context.Context) error {
			_, err := client.ListBuckets(ctx, nil)
			return err
		}); err != nil {
			return err
		}
		for _, bucket := range buckets {
			if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &bucket}); err != nil {
				return err
			}
			if err := c.tryWriting(ctx, bucket); err != nil {
				return err
			}
		}
		return nil
	})
}

// tryWriting waits until the bucket has a volume, which a new master holds back for some seconds.
func (c *Cloud) tryWriting(ctx context.Context, bucket string) error {
	store, err := c.Admin(ctx, bucket)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := store.Create(ctx, "ready", strings.NewReader("x"), 1); err != nil {
		return err
	}
	return store.Delete(ctx, "ready")
}

// removeSockets removes what a killed SeaweedFS leaves at paths that no option changes.
func removeSockets(port int) error {
	for i, server := range []string{"s3", "master", "volume", "filer"} {
		if err := os.RemoveAll(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%d.sock", server, port+i+grpcOffset)); err != nil {
			return err
		}
	}
	return nil
}

func findWeed() (string, error) {
	weed := filepath.Join(Cached("seaweedfs-4.18"), "bin", "weed")
	if _, err := os.Stat(weed); err != nil {
		return "", fmt.Errorf("SeaweedFS is missing; run test/lab/install.sh: %w", err)
	}
	return weed, nil
}

func writeSeaweedFiles(dir string, iss Issuer, audience string, admin adapters.Credential) (home string, err error) {
	caFile, err := filepath.Abs(iss.CAFile)
	if err := errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return "", err
	}
	if home, err = os.MkdirTemp(dir, "aws-"); err != nil {
		return "", err
	}
	document := func(statement object) object {
		statement["Effect"] = "Allow"
		return object{"Version": "2012-10-17", "Statement": []object{statement}}
	}
	policy := func(name string, actions ...string) object {
		return object{"name": name, "document": document(object{"Action": actions, "Resource": []string{"*"}})}
	}
	role := func(name string, groups ...string) object {
		return object{"roleName": name, "roleArn": rolePrefix + name, "attachedPolicies": []string{name}, "trustPolicy": document(object{
			"Principal": object{"Federated": "hansa"},
			"Action":    []string{"sts:AssumeRoleWithWebIdentity"},
			"Condition": object{"ForAnyValue:StringEquals": object{"oidc:groups": groups}},
		})}
	}
	for name, content := range map[string]object{
		"admin.json": {"identities": []object{{
			"name": "admin", "actions": []string{"Admin"},
			"credentials": []object{{"accessKey": admin.KeyID, "secretKey": admin.Secret}},
		}}},
		"iam.json": {
			"sts": object{"tokenDuration": "1h", "maxSessionLength": "12h", "issuer": "lab-sts", "signingKey": []byte(rand.Text() + rand.Text())},
			"providers": []object{{"name": "hansa", "type": "oidc", "enabled": true, "config": object{
				"issuer": iss.URL, "clientId": audience, "jwksUri": iss.URL + "/discovery/keys", "tlsCaCert": caFile,
			}}},
			"policy":   object{"defaultEffect": "Deny"},
			"policies": []object{policy(Writers, "s3:*"), policy(Readers, "s3:GetObject", "s3:ListBucket")},
			"roles":    []object{role(Writers, Writers), role(Readers, Readers, Writers)},
		},
	} {
		text, err := json.Marshal(content)
		if err := errors.Join(err, os.WriteFile(filepath.Join(home, name), text, 0o600)); err != nil {
			return "", err
		}
	}
	return home, nil
}
