# For each folder of tests/plans, the policies that fail and all that they name. Every other policy passes.
aws-pass: {}
azure-pass: {}
google-pass: {}
kubernetes-pass: {}
modules-pass: {}

aws-fail:
  allowed-instance-types:
    - aws_autoscaling_group.mixed
    - aws_eks_node_group.mixed
    - aws_instance.gpu
    - module.app["a"].module.store[0].aws_db_instance.this
  allowed-regions:
    - aws_dynamodb_table.replicated
    - module.app["a"].module.store[0].aws_db_instance.this
  no-public-admin-ports:
    - aws_default_security_group.all_protocols
    - aws_security_group.inline["half"]
    - aws_security_group.inline["ssh"]
    - aws_security_group.inline["unknown"]
    - aws_security_group_rule.range
    - aws_vpc_security_group_ingress_rule.all_protocols
    - aws_vpc_security_group_ingress_rule.unknown_port
  no-public-buckets:
    - aws_s3_bucket.acl_and_policy
    - aws_s3_bucket.grant
    - aws_s3_bucket_acl.canned["public"]
    - aws_s3_bucket_acl.canned["unknown"]
    - aws_s3_bucket_acl.grant
    - aws_s3_bucket_policy.public["any_address"]
    - aws_s3_bucket_policy.public["negated"]
    - aws_s3_bucket_policy.public["tls_only"]
    - aws_s3_bucket_public_access_block.partial
    - data.aws_iam_policy_document.public
  no-static-access-keys:
    - aws_iam_access_key.this
  no-wildcard-iam:
    - aws_iam_policy.wide["everything"]
    - aws_iam_policy.wide["not_action"]
    - aws_iam_policy.wide["service"]
    - aws_iam_role.inline
    - aws_iam_role.trusts_everyone
    - aws_iam_role_policy_attachment.administrator
    - data.aws_iam_policy_document.wide
  pinned-providers:
    - REGISTRY/hashicorp/aws
  require-encryption:
    - aws_ebs_encryption_by_default.off
    - aws_ebs_volume.unknown
    - aws_efs_file_system.plain
    - aws_instance.gpu
    - aws_instance.second_disk
    - aws_launch_template.plain
    - aws_opensearch_domain.plain
    - aws_rds_cluster.plain
    - module.app["a"].module.store[0].aws_db_instance.this
  require-tags:
    - aws_sns_topic.tags["empty"]
    - aws_sns_topic.tags["none"]
    - aws_sns_topic.tags["partial"]
    - aws_vpc_security_group_egress_rule.untagged

aws-change:
  allowed-instance-types:
    - aws_db_instance.resized
  max-deletions:
    - aws_ebs_volume.replaced
    - aws_iam_access_key.retired[0]
    - aws_iam_access_key.retired[1]
    - aws_iam_access_key.retired[2]
    - aws_iam_access_key.retired[3]
    - aws_iam_access_key.retired[4]
    - aws_iam_access_key.retired[5]
    - aws_iam_access_key.retired[6]
    - aws_iam_access_key.retired[7]
    - aws_s3_bucket.replaced
    - module.store[0].aws_db_instance.this
  no-data-deletion:
    - aws_ebs_volume.replaced
    - aws_s3_bucket.replaced
    - module.store[0].aws_db_instance.this
  no-public-admin-ports:
    - aws_security_group.this["widened"]
  no-wildcard-iam:
    - aws_iam_role_policy.unchanged

aws-unknown:
  allowed-instance-types:
    - aws_launch_template.disks
  no-public-admin-ports:
    - aws_security_group.blocks
    - aws_security_group.sources
    - aws_security_group_rule.protocol
  no-public-buckets:
    - aws_s3_bucket.inline
    - aws_s3_bucket_policy.encoded
    - aws_s3_bucket_public_access_block.switch
    - data.aws_iam_policy_document.blocks
    - data.aws_iam_policy_document.lists
  no-wildcard-iam:
    - aws_iam_role.this
    - aws_iam_role_policy.encoded
    - aws_iam_role_policy_attachment.this
    - data.aws_iam_policy_document.blocks
    - data.aws_iam_policy_document.lists
    - module.reader["a.b[\"c\"]"].aws_iam_role_policy.encoded
  require-encryption:
    - aws_launch_template.disks

aws5-fail:
  allowed-regions:
    - provider.aws

moto-change:
  no-data-deletion:
    - module.app.aws_dynamodb_table.this
  pinned-providers:
    - REGISTRY/hashicorp/aws
    - REGISTRY/hashicorp/random

azure-fail:
  no-data-deletion:
    - azurerm_managed_disk.deleted
    - azurerm_postgresql_flexible_server.deleted
    - azurerm_storage_container.deleted
  no-public-admin-ports:
    - azurerm_network_security_group.inline
    - azurerm_network_security_rule.this["everything"]
    - azurerm_network_security_rule.this["rdp"]
    - azurerm_network_security_rule.this["unknown"]
  no-public-buckets:
    - azurerm_storage_account.this
    - azurerm_storage_container.this["blob"]
    - azurerm_storage_container.this["unknown"]

google-fail:
  no-data-deletion:
    - google_compute_region_disk.deleted
    - google_sql_database.deleted
    - google_storage_bucket.this
  no-public-admin-ports:
    - google_compute_firewall.this["portless"]
    - google_compute_firewall.this["ssh"]
    - google_compute_firewall.this["unknown"]
    - google_compute_network_firewall_policy_rule.this
  no-public-buckets:
    - google_storage_bucket_access_control.this
    - google_storage_bucket_acl.predefined
    - google_storage_bucket_iam_binding.this
    - google_storage_bucket_iam_member.this
    - google_storage_bucket_iam_policy.this
    - google_storage_default_object_acl.this
  no-static-access-keys:
    - google_service_account_key.this

kubernetes-fail:
  no-replicas-under-autoscaler:
    - kubernetes_manifest.deployment
    - module.live.kubernetes_deployment_v1.this
    - module.new["known"].kubernetes_deployment_v1.this
    - module.new["unknown"].kubernetes_deployment_v1.this

modules-fail:
  no-provisioners:
    - module.outer.module.inner.terraform_data.this
    - terraform_data.this
  pinned-modules:
    - module.archive
    - module.branch
    - module.head
    - module.latest
    - module.moving_tag
    - module.outer.module.inner.module.branch
    - module.range
  pinned-providers:
    - REGISTRY/hashicorp/random
    - REGISTRY/hashicorp/time
