/// Gives a validated `Arc<str>` wrapper the conversions of a string, and defines the trait by which
/// functions take either the wrapper or text.
macro_rules! validated_text {
    ($type:ident, $to_trait:ident, $to_method:ident) => {
        impl $type {
            /// The text.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The tokens between the dots.
            pub fn tokens(&self) -> impl DoubleEndedIterator<Item = &str> {
                self.0.split('.')
            }
        }

        impl std::ops::Deref for $type {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $type {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<[u8]> for $type {
            fn as_ref(&self) -> &[u8] {
                self.0.as_bytes()
            }
        }

        impl std::borrow::Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl PartialEq<str> for $type {
            fn eq(&self, other: &str) -> bool {
                *self.0 == *other
            }
        }

        impl PartialEq<&str> for $type {
            fn eq(&self, other: &&str) -> bool {
                *self.0 == **other
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, f)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Debug::fmt(&self.0, f)
            }
        }

        impl std::str::FromStr for $type {
            type Err = SubjectError;

            fn from_str(text: &str) -> Result<Self, SubjectError> {
                Self::new(text)
            }
        }

        impl TryFrom<&str> for $type {
            type Error = SubjectError;

            fn try_from(text: &str) -> Result<Self, SubjectError> {
                Self::new(text)
            }
        }

        impl TryFrom<String> for $type {
            type Error = SubjectError;

            fn try_from(text: String) -> Result<Self, SubjectError> {
                Self::new(&text)
            }
        }

        #[doc = concat!("An argument that is a [`", stringify!($type), "`], or text to check as one.")]
        pub trait $to_trait {
            /// Checks text; what is checked already is only cloned.
            fn $to_method(&self) -> Result<$type, SubjectError>;
        }

        impl $to_trait for $type {
            fn $to_method(&self) -> Result<$type, SubjectError> {
                Ok(self.clone())
            }
        }

        impl $to_trait for str {
            fn $to_method(&self) -> Result<$type, SubjectError> {
                $type::new(self)
            }
        }

        impl $to_trait for String {
            fn $to_method(&self) -> Result<$type, SubjectError> {
                $type::new(self)
            }
        }

        impl<T: $to_trait + ?Sized> $to_trait for &T {
            fn $to_method(&self) -> Result<$type, SubjectError> {
                T::$to_method(self)
            }
        }
    };
}

pub(crate) use validated_text;
