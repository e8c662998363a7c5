// Package emr runs work on Amazon EMR, as one step of a cluster that exists or that is made for it.
//
// It is one step because a cluster may run its steps side by side, and because a cluster that is
// made with its only step ends by itself.
package emr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"time"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/internal/config"
	"hansa/internal/network"
)

// Config is an engine's "emr" settings. They name either a Cluster or a New one.
type Config struct {
	Cluster string    `yaml:"cluster" json:"cluster,omitempty"`
	New     *Template `yaml:"new" json:"new,omitempty"`
	// Lifetime is how long the step may run; by default, six hours.
	Lifetime config.Duration `yaml:"lifetime" json:"lifetime,omitempty"`
	Endpoint string          `yaml:"endpoint" json:"endpoint,omitempty"` // default: the region's
}

// A Template describes the cluster that is made for each job. The two roles are needed.
type Template struct {
	ServiceRole string `yaml:"service_role" json:"service_role"`
	// InstanceRole is what the job's programs act as. Its instance profile has the same name.
	InstanceRole          string `yaml:"instance_role" json:"instance_role"`
	Release               string `yaml:"release" json:"release,omitempty"`
	InstanceType          string `yaml:"instance_type" json:"instance_type,omitempty"`
	Workers               int32  `yaml:"workers" json:"workers,omitempty"`
	Subnet                string `yaml:"subnet" json:"subnet,omitempty"`
	SecurityConfiguration string `yaml:"security_configuration" json:"security_configuration,omitempty"`
}

const (
	defaultLifetime = 6 * time.Hour
	maxLifetime     = 14 * 24 * time.Hour
	maxWorkers      = 500
)

var (
	clusterForm = regexp.MustCompile(`^j-[0-9A-Z]+$`)
	roleForm    = regexp.MustCompile(`^([\w+=,.@-]+/)*[\w+=,.@-]{1,64}$`)
	releaseForm = regexp.MustCompile(`^emr-([6-9]|[1-9]\d)\.\d+\.\d+$`)
)

func (c Config) lifetime() time.Duration { return cmp.Or(time.Duration(c.Lifetime), defaultLifetime) }

// Machines returns how many a new cluster has, and their type. One that exists has none.
func (c Config) Machines() (int, string) {
	if c.New == nil {
		return 0, ""
	}
	return 1 + int(cmp.Or(c.New.Workers, defaultWorkers)), cmp.Or(c.New.InstanceType, defaultInstanceType)
}

// Validate reports the first setting that is missing or wrong.
func (c Config) Validate() error {
	switch err := network.CheckURL(c.Endpoint); {
	case c.Endpoint != "" && err != nil:
		return config.Within("endpoint", err)
	case c.lifetime() < time.Second || c.lifetime() > maxLifetime:
		return config.Errorf("lifetime", "must be from 1s to %.0fh", maxLifetime.Hours())
	case (c.Cluster == "") == (c.New == nil):
		return errors.New("needs either the id of a `cluster`, or `new` to make one for each job")
	case c.New != nil:
		return config.Within("new", c.New.validate())
	case !clusterForm.MatchString(c.Cluster):
		return config.Errorf("cluster", "should be a cluster's id, such as j-2AXXXXXXGAPLF")
	}
	return nil
}

func (t Template) validate() error {
	switch {
	case !roleForm.MatchString(t.ServiceRole):
		return config.Errorf("service_role", "should be the name of the role that EMR itself assumes, with its path if it has one")
	case !roleForm.MatchString(t.InstanceRole):
		return config.Errorf("instance_role", "should be the name of the role that the cluster's machines assume")
	case path.Base(t.InstanceRole) == "EMR_EC2_DefaultRole":
		return config.Errorf("instance_role", "%s would open every bucket to a job's programs; make a role for the site's scratch alone", t.InstanceRole)
	case t.Release != "" && !releaseForm.MatchString(t.Release):
		return config.Errorf("release", "should be a label such as %s, from release 6 on", defaultRelease)
	case t.Workers < 0 || t.Workers > maxWorkers:
		return config.Errorf("workers", "must be from 1 to %d", maxWorkers)
	}
	return nil
}

// workTag marks a cluster with the name of the work that it was made for.
const workTag = "hansa-work"

// Exchange returns a credential that can run and cancel the work of that name, and reads no data.
func (c Config) Exchange(ctx context.Context, hc *http.Client, cloud aws.Cloud, id adapters.Identity, name string) (credential adapters.Credential, err error) {
	role, err := aws.ParseRole(id.Role)
	if err != nil {
		return credential, err
	}
	clusters := fmt.Sprintf("arn:%s:elasticmapreduce:%s:%s:cluster/", role.Partition, cloud.Region, role.AccountID)
	statements := []aws.Statement{allow(clusters+c.Cluster, "DescribeCluster", "ListSteps", "DescribeStep", "AddJobFlowSteps", "CancelSteps")}
	if c.New != nil {
		roles := fmt.Sprintf("arn:%s:iam::%s:role/", role.Partition, role.AccountID)
		statements = []aws.Statement{
			allow("*", "ListClusters"),
			ifTagged("RequestTag", name, allow("*", "RunJobFlow", "AddTags")),
			ifTagged("ResourceTag", name, allow(clusters+"*", "DescribeCluster", "ListSteps", "DescribeStep", "TerminateJobFlows")),
			{Effect: "Allow", Action: aws.Words{"iam:PassRole"}, Resource: aws.Words{roles + c.New.ServiceRole, roles + c.New.InstanceRole}},
		}
	}
	policy, err := aws.Policy(statements)
	if err != nil {
		return credential, err
	}
	err = adapters.Retry(ctx, func() (err error) {
		credential, err = cloud.Assume(ctx, adapters.WithoutRedirects(hc), id, policy)
		return err
	})
	return credential, err
}

func allow(resource string, actions ...string) aws.Statement {
	s := aws.Statement{Effect: "Allow", Resource: aws.Words{resource}}
	for _, action := range actions {
		s.Action = append(s.Action, "elasticmapreduce:"+action)
	}
	return s
}

func ifTagged(kind, name string, s aws.Statement) aws.Statement {
	s.Condition = map[string]map[string]aws.Words{"StringEquals": {"elasticmapreduce:" + kind + "/" + workTag: {name}}}
	return s
}
