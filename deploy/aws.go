package deploy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/adapters/aws"
	"hansa/federation"
	"hansa/internal/shell"
)

func forAWS(c *federation.Config, site *federation.Site, issuer Issuer) Kit {
	cloud := aws.Cloud{Config: *cmp.Or(site.AWS, &aws.Config{}), Region: site.Region}
	provider := resource("AWS::IAM::OIDCProvider", object{"Url": issuer.oidc(), "ClientIdList": []string{cloud.Audience()}})
	stack := "hansa-oidc"
	if site.SAML() {
		name := cmp.Or(cloud.Config.Provider, "hansa")
		provider, stack = resource("AWS::IAM::SAMLProvider", object{"Name": name, "SamlMetadataDocument": string(issuer.metadata())}), "hansa-saml"
	}
	needs, resources := needsAt(c, site), storageEndpoint()
	var roles []string
	for _, n := range needs {
		roles = append(roles, n.role)
	}
	for _, role := range distinct(roles) {
		own := slices.DeleteFunc(slices.Clone(needs), func(n need) bool { return n.role != role })
		resources[logicalName(role)] = awsRole(role, trustPolicy(cloud, issuer, role, own), rights(site, role, own))
	}
	if site.HasScratch() {
		resources["Scratch"] = scratchBucket(site.Scratch)
	}
	deploy := func(file, stack string) string {
		return "  " + shell.Join("aws", "cloudformation", "deploy", "--region", site.Region, "--template-file", file, "--stack-name", stack)
	}
	kit := Kit{Files: map[string][]byte{
		"provider.json": toJSON(object{
			"AWSTemplateFormatVersion": "2010-09-09", "Description": "Hansa as an identity provider", "Resources": object{"Provider": provider},
		}),
		"site.json": toJSON(object{
			"AWSTemplateFormatVersion": "2010-09-09", "Description": "Hansa's site " + site.Name, "Resources": resources,
			"Parameters": object{
				"VpcId":         object{"Type": "String", "Default": "", "Description": "The agents' VPC, unless it has a gateway endpoint for S3 already"},
				"RouteTableIds": object{"Type": "CommaDelimitedList", "Default": "", "Description": "The route tables of the agents' subnets"},
			},
			"Conditions": object{"HasVpc": object{"Fn::Not": []any{object{"Fn::Equals": []any{object{"Ref": "VpcId"}, ""}}}}},
		}),
	}}
	kit.Steps = "Once for the account:\n" + deploy("provider.json", stack) + "\nThen make the roles and the scratch bucket:\n" +
		deploy("site.json", "hansa-site-"+site.Name) + " --capabilities CAPABILITY_NAMED_IAM\n" +
		"For agents in a private subnet add --parameter-overrides VpcId=ID RouteTableIds=ID,ID, or S3 traffic pays for NAT.\n" +
		"Give the stores' own buckets a lifecycle rule that aborts unfinished uploads; a template would replace the rules they have."
	if site.CopiedKeys && !site.SAML() {
		kit.Files["public/adfs/discovery/keys"] = issuer.keySet()
		kit.Files["public/adfs/.well-known/openid-configuration"] = toJSON(object{
			"issuer": issuer.oidc(), "jwks_uri": issuer.oidc() + "/discovery/keys", "response_types_supported": []string{"id_token"},
			"subject_types_supported": []string{"public"}, "id_token_signing_alg_values_supported": []string{"RS256"},
			"claims_supported": []string{"iss", "sub", "aud", "iat", "exp", "amr"},
		})
		kit.Steps = "First serve the folder public, as JSON, wherever the internet resolves " + issuer.URL + ".\n" + kit.Steps
	}
	return kit
}

func resource(kind string, properties object) object {
	return object{"Type": kind, "Properties": properties}
}

// logicalName depends on no other role, since CloudFormation replaces a resource whose name changes.
func logicalName(role string) string { return fmt.Sprintf("Role%.6X", sha256.Sum256([]byte(role))) }

func awsRole(role string, trust, rights []aws.Statement) object {
	_, name := federation.SplitRole(role)
	_, path, _ := strings.Cut(role, ":role")
	document := func(statements []aws.Statement) object {
		return object{"Version": "2012-10-17", "Statement": statements}
	}
	properties := object{"RoleName": name, "Path": strings.TrimSuffix(path, name), "AssumeRolePolicyDocument": document(trust)}
	if len(rights) > 0 {
		properties["Policies"] = []object{{"PolicyName": "hansa-stores", "PolicyDocument": document(rights)}}
	}
	return resource("AWS::IAM::Role", properties)
}

// trustPolicy admits only the role's own people. By SAML, AWS also demands that the assertion name the role.
func trustPolicy(cloud aws.Cloud, issuer Issuer, role string, needs []need) (statements []aws.Statement) {
	type tests = map[string]map[string]aws.Words
	allow := func(provider, action string, condition tests) {
		statements = append(statements, aws.Statement{
			Effect: "Allow", Principal: map[string]string{"Federated": provider}, Action: aws.Words{action}, Condition: condition,
		})
	}
	if cloud.Config.Token == "saml" {
		allow(cloud.Config.SAMLProvider(role), "sts:AssumeRoleWithSAML", tests{"StringEquals": {"SAML:aud": {aws.SignInURL}, "SAML:iss": {issuer.Entity}}})
		return statements
	}
	account, _, _ := strings.Cut(role, ":role/")
	host := strings.TrimPrefix(issuer.oidc(), "https://")
	provider, audience := account+":oidc-provider/"+host, aws.Words{cloud.Audience()}
	groups, subjects := whoOf(needs)
	for i, group := range groups {
		groups[i] = strings.ReplaceAll(group, "$", "${$}") // or it could start a policy variable
	}
	if groups != nil {
		allow(provider, "sts:AssumeRoleWithWebIdentity", tests{"StringEquals": {host + ":aud": audience}, "ForAnyValue:StringEquals": {host + ":amr": groups}})
	}
	if subjects != nil {
		allow(provider, "sts:AssumeRoleWithWebIdentity", tests{"StringEquals": {host + ":aud": audience, host + ":sub": subjects}})
	}
	return statements
}

func rights(site *federation.Site, role string, needs []need) []aws.Statement {
	var access []adapters.Access
	for _, n := range needs {
		for _, u := range n.stores {
			access = append(access, adapters.Access{URL: u.Folder(), Write: n.write})
		}
		if n.scratch {
			access = append(access, adapters.Access{URL: site.Scratch, Write: true})
		}
	}
	parsed, _ := aws.ParseRole(role) // the agreement has been checked
	return aws.Allow(parsed.Partition, "", access)
}

func scratchBucket(scratch adapters.URL) object {
	rules := []object{
		{"Id": "hansa-jobs", "Status": "Enabled", "Prefix": scratch.Key + federation.JobFolder, "ExpirationInDays": scratchDays},
		{"Id": "hansa-uploads", "Status": "Enabled", "AbortIncompleteMultipartUpload": object{"DaysAfterInitiation": 1}},
	}
	return resource("AWS::S3::Bucket", object{
		"BucketName": scratch.Bucket, "LifecycleConfiguration": object{"Rules": rules},
		"PublicAccessBlockConfiguration": object{"BlockPublicAcls": true, "BlockPublicPolicy": true, "IgnorePublicAcls": true, "RestrictPublicBuckets": true},
	})
}

// storageEndpoint is free, and keeps S3's traffic from a NAT gateway, which charges for each GB.
func storageEndpoint() object {
	endpoint := resource("AWS::EC2::VPCEndpoint", object{
		"VpcEndpointType": "Gateway", "ServiceName": object{"Fn::Sub": "com.amazonaws.${AWS::Region}.s3"},
		"VpcId": object{"Ref": "VpcId"}, "RouteTableIds": object{"Ref": "RouteTableIds"},
	})
	endpoint["Condition"] = "HasVpc"
	return object{"StorageEndpoint": endpoint}
}
