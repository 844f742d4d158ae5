private: other
