# Ordinary infrastructure, and near misses of every AWS rule.

# Its output is not known until apply.
resource "terraform_data" "later" {
  input = "later"
}

module "app" {
  source   = "./app"
  for_each = toset(["a"])
}

resource "aws_security_group" "no_rules" {}

resource "aws_security_group" "web" {
  dynamic "ingress" {
    for_each = [
      { from = 443, to = 443, protocol = "tcp", cidr = "0.0.0.0/0" },
      { from = 23 + 1, to = 80, protocol = "tcp", cidr = terraform_data.later.output },
      { from = 22, to = 22, protocol = "tcp", cidr = "10.0.0.0/8" },
      { from = -1, to = -1, protocol = "icmp", cidr = "0.0.0.0/0" },
    ]
    content {
      from_port   = ingress.value.from
      to_port     = ingress.value.to
      protocol    = ingress.value.protocol
      cidr_blocks = [ingress.value.cidr]
    }
  }
  ingress {
    from_port        = 22
    to_port          = 22
    protocol         = "tcp"
    security_groups  = [aws_security_group.no_rules.id]
    ipv6_cidr_blocks = ["fc00::/7"]
  }
}

resource "aws_security_group_rule" "egress" {
  security_group_id = aws_security_group.no_rules.id
  type              = "egress"
  from_port         = 0
  to_port           = 0
  protocol          = "-1"
  cidr_blocks       = ["0.0.0.0/0"]
}

resource "aws_vpc_security_group_ingress_rule" "peer" {
  security_group_id            = aws_security_group.no_rules.id
  referenced_security_group_id = aws_security_group.web.id
  ip_protocol                  = "-1"
}

resource "aws_s3_bucket" "this" {
  tags = { build = terraform_data.later.output }
}

resource "aws_s3_bucket_acl" "private" {
  bucket = aws_s3_bucket.this.id
  acl    = "private"
}

resource "aws_s3_bucket_public_access_block" "this" {
  bucket                  = aws_s3_bucket.this.id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_bucket_policy" "known" {
  bucket = "known"
  policy = jsonencode({ Statement = [
    { Effect = "Deny", Principal = "*", Action = "s3:*", Resource = "*", Condition = { Bool = { "aws:SecureTransport" = "false" } } },
    { Effect = "Allow", Principal = { AWS = "arn:aws:iam::111111111111:root" }, Action = "s3:*", Resource = "*" },
    { Effect = "Allow", Principal = "*", Action = "s3:GetObject", Resource = "*", Condition = { StringEquals = { "aws:PrincipalOrgID" = "o-1" } } },
  ] })
}

data "aws_iam_policy_document" "bucket" {
  statement {
    effect    = "Deny"
    actions   = ["s3:*"]
    resources = [aws_s3_bucket.this.arn]
    principals {
      type        = "*"
      identifiers = ["*"]
    }
  }
  statement {
    actions   = ["s3:*"]
    resources = [aws_s3_bucket.this.arn]
    principals {
      type        = "*"
      identifiers = ["*"]
    }
    condition {
      test     = "StringEquals"
      variable = "aws:SourceVpce"
      values   = [terraform_data.later.output]
    }
  }
}

resource "aws_s3_bucket_policy" "deferred" {
  bucket = aws_s3_bucket.this.id
  policy = data.aws_iam_policy_document.bucket.json
}

resource "aws_iam_policy" "known" {
  policy = jsonencode({ Statement = [
    { Effect = "Allow", Action = ["s3:Get*", "ec2:Describe*"], Resource = "*" },
    { Effect = "Allow", Action = "s3:PutObject", Resource = "arn:aws:s3:::home/$${aws:username}/}*" },
    { Effect = "Deny", Action = "*", Resource = "*", Condition = { Bool = { "aws:MultiFactorAuthPresent" = "false" } } },
  ] })
}

data "aws_iam_policy_document" "combined" {
  count                   = 1
  source_policy_documents = [data.aws_iam_policy_document.read.json]
}

resource "aws_iam_policy" "combined" {
  count  = 1
  policy = data.aws_iam_policy_document.combined[count.index].json
}

data "aws_iam_policy_document" "read" {
  statement {
    actions   = ["s3:GetObject"]
    resources = [aws_s3_bucket.this.arn]
  }
}

resource "aws_iam_role" "this" {
  assume_role_policy = jsonencode({ Statement = [
    { Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.amazonaws.com" } },
    { Effect = "Allow", Action = "sts:AssumeRole", Principal = { AWS = "*" }, Condition = { StringEquals = { "aws:PrincipalOrgID" = "o-1" } } },
  ] })
}

resource "aws_iam_role_policy" "read" {
  role   = aws_iam_role.this.id
  policy = data.aws_iam_policy_document.read.json
}

resource "aws_iam_role_policy_attachment" "this" {
  for_each   = { managed = "arn:aws:iam::aws:policy/ReadOnlyAccess", own = aws_iam_policy.known.arn }
  role       = aws_iam_role.this.id
  policy_arn = each.value
}

resource "aws_instance" "this" {
  ami           = "ami-12345678"
  instance_type = "m7i-flex.large"
  root_block_device {
    encrypted = true
  }
}

resource "aws_launch_template" "this" {
  instance_type = "c7g.xlarge"
  block_device_mappings {
    device_name = "/dev/xvda"
    ebs {
      encrypted = true
    }
  }
  block_device_mappings {
    device_name  = "/dev/sdb"
    virtual_name = "ephemeral0"
  }
}

resource "aws_instance" "templated" {
  launch_template {
    id = aws_launch_template.this.id
  }
}

resource "aws_ebs_volume" "this" {
  availability_zone = "us-east-1a"
  region            = "us-east-1"
  size              = 1
  encrypted         = true
}

resource "aws_redshift_cluster" "encrypted_by_default" {
  cluster_identifier = "warehouse"
  node_type          = "ra3.large"
}

resource "aws_elasticache_replication_group" "this" {
  replication_group_id       = "cache"
  description                = "cache"
  node_type                  = "cache.t4g.small"
  at_rest_encryption_enabled = true
}

resource "aws_opensearch_domain" "this" {
  domain_name = "search"
  encrypt_at_rest {
    enabled = true
  }
}
