package lab

import (
	"context"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"hansa/adapters"
)

// Archive puts an object in S3's class for archives. SeaweedFS lists that class, though it would still serve the object.
func (c *Cloud) Archive(ctx context.Context, bucket, key, text string) error {
	admin, err := c.admin(ctx)
	if err == nil {
		_, err = c.s3Client(admin).PutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(text), StorageClass: types.StorageClassDeepArchive})
	}
	return err
}

func (c *Cloud) s3Client(admin adapters.Credential) *s3.Client {
	return s3.New(s3.Options{
		Region: c.Config.Region, BaseEndpoint: &c.Config.AWS.Endpoint, UsePathStyle: true, HTTPClient: c.hc, Retryer: sdk.NopRetryer{},
		Credentials: sdk.CredentialsProviderFunc(func(context.Context) (sdk.Credentials, error) {
			return sdk.Credentials{AccessKeyID: admin.KeyID, SecretAccessKey: admin.Secret}, nil
		}),
	})
}
